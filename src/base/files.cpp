#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "base/environment.h"
#include "base/error.h"
#include "base/units.h"

namespace covey {
namespace {

Error write_failure(const Path& path) {
  const int code = errno;
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return failure(fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(code)),
                 full ? "free some disk space; a run can then go on with --resume"
                      : "check the folder and its permissions");
}

void replace_file(const Path& path, const Pieces& bytes, const std::function<void()>& before_replacing,
                  unsigned permissions) {
  const Path partial = path.string() + kPartialSuffix;
  try {
    const File file(partial, File::Mode::Replace, permissions);
    file.write(bytes.head);
    for (const std::string_view piece : bytes.rest) file.write(piece);
    file.sync();
    if (before_replacing) before_replacing();
    if (rename(partial.c_str(), path.c_str()) != 0) throw write_failure(path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
  sync_folder(path.parent_path());
}

}  // namespace

void sync_folder(const Path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

File::File(Path path, Mode mode, unsigned permissions)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(),
                       (mode == Mode::Append ? O_APPEND : O_TRUNC) | O_WRONLY | O_CREAT | O_CLOEXEC,
                       permissions)) {
  if (descriptor_ < 0) throw write_failure(path_);
}

File::~File() {
  close(descriptor_);
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw write_failure(path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void File::truncate(int64_t size) const {
  if (ftruncate(descriptor_, size) != 0) throw write_failure(path_);
}

int64_t File::size() const {
  struct stat facts {};
  if (fstat(descriptor_, &facts) != 0) throw write_failure(path_);
  return facts.st_size;
}

void File::sync() const {
  if (fdatasync(descriptor_) != 0) throw write_failure(path_);
}

bool File::try_lock() const {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw failure(fmt::format("cannot lock {}: {}", path_.string(), std::generic_category().message(errno)),
                "use a folder on a file system that has file locks");
}

void File::lock() const {
  while (!try_lock()) usleep(1000);
}

int64_t require_readable(const Path& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0 || access(path.c_str(), R_OK) != 0) {
    throw bad_input(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)),
                    "check the path; those in a job are relative to the job file");
  }
  if (!S_ISREG(facts.st_mode)) {
    throw bad_input(fmt::format("cannot read {}: expected a file, found {}", path.string(),
                                S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device"),
                    "give the path of the file itself, such as my-job/job.yaml or my-run/model.safetensors");
  }
  return facts.st_size;
}

std::string read_file(const Path& path, int64_t most_bytes) {
  const int64_t size = require_readable(path);
  if (size > most_bytes) {
    throw bad_input(fmt::format("{} is too large: {}, and the limit is {}", path.string(), format_bytes(size),
                                format_bytes(most_bytes)),
                    "check that this is the file you meant");
  }
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), size)) {
    throw bad_input(fmt::format("cannot read all of {}", path.string()), "check the disk, and try again");
  }
  return bytes;
}

std::string Pieces::joined() const {
  std::string whole = head;
  for (const std::string_view piece : rest) whole += piece;
  return whole;
}

void write_atomically(const Path& path, std::string_view bytes) {
  write_in_pieces(path, {"", {bytes}});
}

void write_in_pieces(const Path& path, const Pieces& bytes, const std::function<void()>& before_replacing) {
  replace_file(path, bytes, before_replacing, 0666);
}

void write_secret(const Path& path, const Pieces& bytes, const std::function<void()>& before_replacing) {
  // A file left by a crash would keep its own permissions.
  unlink((path.string() + kPartialSuffix).c_str());
  replace_file(path, bytes, before_replacing, 0600);
}

Path absolute_path(const std::string& written, const Path& folder) {
  const char* home = std::getenv("HOME");
  const Path joined =
      written.starts_with("~/") && home != nullptr ? Path(home) / written.substr(2) : folder / written;
  // Only the folder is resolved: a file's own name, link or not, is the one that its owner knows.
  std::error_code unreachable;
  const Path absolute = std::filesystem::absolute(joined);
  const Path parent = std::filesystem::weakly_canonical(absolute.parent_path(), unreachable);
  return unreachable ? absolute : parent / absolute.filename();
}

void make_folder(const Path& path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  if (problem) {
    throw bad_input(fmt::format("cannot create the folder {}: {}", path.string(), problem.message()),
                    "choose a place that you can write to");
  }
}

void make_private_folders(const Path& path) {
  make_folder(path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

Path cache_folder() {
  const Environment environment = own_environment();
  const Path cache = value_of(environment, "XDG_CACHE_HOME");
  const Path home = value_of(environment, "HOME");
  return !cache.empty()  ? std::filesystem::absolute(cache / "covey")
         : !home.empty() ? home / ".cache/covey"
                         : Path();
}

}  // namespace covey
