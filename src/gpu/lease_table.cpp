#include "gpu/lease_table.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/units.h"

namespace covey::gpu {

// Releases share one table, so each takes a lease of any format, with defaults for what it lacks.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Request, groups, take, bytes, alone)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Claim, ticket, pid, user, label, request, granted, outside,
                                                pid_namespace, roots, is_extra)

namespace {

// Not under TMPDIR, which differs between users and between jobs.
constexpr const char* kUsualFolder = "/tmp/covey-leases-1";
constexpr const char* kSuffix = ".lease";
constexpr int kLeaseFormat = 1;
constexpr int kSilentSeconds = 30;

Error unusable(const Path& folder) {
  return failure(fmt::format("cannot keep GPU leases in {}: {}", folder.string(), std::strerror(errno)),
                 fmt::format("set {} to a local folder that every user of these GPUs can write to",
                             kLeaseFolderVariable));
}

// Another user may have written anything there.
bool is_sane(const Claim& claim) {
  const auto is_size = [](int64_t value) { return value >= 0 && value < int64_t{1} << 50; };
  return is_size(claim.ticket) && is_size(claim.request.bytes) && claim.request.take >= 1 &&
         std::ranges::all_of(claim.outside, [&](const auto& entry) { return is_size(entry.second); });
}

}  // namespace

LeaseTable::NoSuspending::NoSuspending() {
  sigset_t suspend;
  sigemptyset(&suspend);
  sigaddset(&suspend, SIGTSTP);
  pthread_sigmask(SIG_BLOCK, &suspend, &earlier);
}

LeaseTable::NoSuspending::~NoSuspending() {
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
}

LeaseTable::LeaseTable() {
  const char* chosen = std::getenv(kLeaseFolderVariable);
  folder_ = chosen != nullptr && *chosen != '\0' ? chosen : kUsualFolder;
  if (mkdir(folder_.c_str(), 0700) == 0) chmod(folder_.c_str(), S_ISVTX | 0777);
  lock_ = Descriptor(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_) throw unusable(folder_);
  for (int tries = 1; flock(lock_.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) throw unusable(folder_);
    if (tries == 10000) {
      log::warning(
          fmt::format("waiting for another process to unlock {}; is one suspended?", folder_.string()));
    }
    throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  no_suspending_.emplace();
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (entry.path().extension() == kSuffix) read(entry.path());
  }
  std::ranges::sort(claims_, {}, &Claim::ticket);
}

void LeaseTable::read(const Path& file) {
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat facts {};
  if (!descriptor || fstat(descriptor.get(), &facts) != 0 || !S_ISREG(facts.st_mode) ||
      facts.st_size > kMiB) {
    return;
  }
  if (flock(descriptor.get(), LOCK_SH | LOCK_NB) == 0) {
    remove(file);
    return;
  }
  std::string text(facts.st_size, '\0');
  read_at(descriptor.get(), 0, std::as_writable_bytes(std::span(text)));
  try {
    const auto content = nlohmann::json::parse(text);
    const auto claim = content.get<Claim>();
    if (!content.contains("format") || !is_sane(claim)) return;
    last_ticket_ = std::max(last_ticket_, claim.ticket);
    if (!claim.waits() || std::time(nullptr) - facts.st_mtime < kSilentSeconds) claims_.push_back(claim);
  } catch (const nlohmann::json::exception&) {
    // Not a lease. What its holder uses still shows in the free memory.
  }
}

std::pair<Descriptor, Path> LeaseTable::enter(Claim& claim) const {
  claim.ticket = last_ticket_ + 1;
  const Path path = folder_ / fmt::format("{}-{:08x}{}", claim.pid, std::random_device()(), kSuffix);
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  // Whatever the umask, every user must be able to read it.
  if (!file || fchmod(file.get(), 0644) != 0 || flock(file.get(), LOCK_EX) != 0) throw unusable(folder_);
  update(file, claim);
  return {std::move(file), path};
}

void LeaseTable::remove(const Path& file) {
  std::error_code not_ours;
  if (unlink(file.c_str()) == 0) std::filesystem::remove_all(folder_within(file), not_ours);
}

void LeaseTable::update(const Descriptor& file, const Claim& claim) const {
  nlohmann::json content = claim;
  content["format"] = kLeaseFormat;
  const std::string text = json_text(content);
  if (pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text) ||
      ftruncate(file.get(), std::ssize(text)) != 0) {
    throw unusable(folder_);
  }
}

}  // namespace covey::gpu
