#include "workers/mount_guards.h"

#include <algorithm>

#include "base/text.h"

namespace covey::workers {
namespace {

namespace fs = std::filesystem;

bool lies_within(const Path& path, const Path& folder) {
  const Path rest = path.lexically_relative(folder);
  return !rest.empty() && *rest.begin() != "..";
}

bool is_covey_key(const Path& file) {
  const Path name = file.filename();
  const char* beside = name == "key.pem"                                  ? "identity.json"
                       : name == "ca-key.pem" || name == "server-key.pem" ? "authority.json"
                                                                          : nullptr;
  std::error_code unreachable;
  return beside != nullptr && fs::exists(file.parent_path() / beside, unreachable);
}

// A folder that cannot be listed, or goes meanwhile, does not end the search.
void find_keys(const Path& folder, std::vector<Path>& keys) {
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    if (!entry->is_symlink(problem) && entry->is_directory(problem)) {
      find_keys(entry->path(), keys);
    } else if (is_covey_key(entry->path())) {
      keys.push_back(entry->path());
    }
  }
}

// Where the container finds that path through this mount. Empty if it does not, or finds another mount there.
std::optional<Path> place_inside(const Path& path, const Mount& mount, const std::vector<Mount>& mounts) {
  const Path source = fs::weakly_canonical(mount.source);
  if (path == source || !lies_within(path, source)) return std::nullopt;
  const Path place = Path(mount.target) / path.lexically_relative(source);
  const auto covers = [&](const Mount& other) {
    return lies_within(place, other.target) && !lies_within(mount.target, other.target);
  };
  return std::ranges::any_of(mounts, covers) ? std::nullopt : std::optional(place);
}

}  // namespace

MountGuards::MountGuards(const Job& job, Path blank) : blank_(std::move(blank)) {
  const TrainerSpec& trainer = job.trainer.value();
  std::vector<Path> keys = trainer.keys;
  if (trainer.job_dir != "/") find_keys(trainer.job_dir, keys);
  for (const Path& key : keys) guard_key(key);
  if (job.role == JobRole::Site && fs::is_regular_file(job.file)) read_only_.insert(fs::canonical(job.file));
}

void MountGuards::guard_key(const Path& key) {
  std::error_code absent;
  const Path file = fs::canonical(key, absent);
  if (absent) return;
  hidden_.insert(file);
  // Beside a key lie whom its holder trusts, and who is revoked.
  if (is_covey_key(key)) read_only_.insert(fs::canonical(fs::absolute(key).parent_path()));
}

std::vector<Mount> MountGuards::over(const std::vector<Mount>& mounts) const {
  std::map<std::string, Mount> guards;
  for (const Mount& mount : mounts) {
    const bool is_writable = std::ranges::count(split(mount.options, ','), "ro") == 0;
    for (const Path& path : is_writable ? read_only_ : std::set<Path>()) {
      if (const auto place = place_inside(path, mount, mounts)) guards[*place] = {path, *place, "ro"};
    }
    for (const Path& path : hidden_) {
      if (const auto place = place_inside(path, mount, mounts)) guards[*place] = {blank_, *place, "ro"};
    }
  }
  std::vector<Mount> laid;
  laid.reserve(guards.size());
  for (const auto& [place, guard] : guards) laid.push_back(guard);
  return laid;
}

}  // namespace covey::workers
