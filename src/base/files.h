// Reading and durable writing of files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace covey {

using Path = std::filesystem::path;

// A file open for writing. Its methods throw an Error that names the path.
class File {
 public:
  enum class Mode { Append, Replace };

  // Creates the file if it is missing.
  File(Path path, Mode mode, unsigned permissions = 0666);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  void write(std::string_view bytes) const;
  void truncate(int64_t size) const;
  int64_t size() const;

  // Waits until the disk has what was written. Safe beside a write from another thread.
  void sync() const;

  // False if another process holds the lock. The kernel frees it when its holder dies.
  bool try_lock() const;

  // Waits for it.
  void lock() const;

 private:
  Path path_;
  int descriptor_;
};

// Throws bad input, with the reason, unless the path is a file that can be read. Returns its size.
int64_t require_readable(const Path& path);

std::string read_file(const Path& path, int64_t most_bytes = INT64_MAX);

// Of a file that `write_atomically` has not finished.
constexpr const char* kPartialSuffix = ".partial";

// A file's bytes where they already lie, so that a large model is not copied to be written.
struct Pieces {
  std::string head;
  std::vector<std::string_view> rest = {};

  std::string joined() const;
};

// Replaces the file whole or not at all, whenever the process or the power fails.
// `before_replacing` runs once the new bytes are safely on the disk.
void write_in_pieces(const Path& path, const Pieces& bytes,
                     const std::function<void()>& before_replacing = {});
void write_atomically(const Path& path, std::string_view bytes);

// The same, for a file that only its owner may ever read.
void write_secret(const Path& path, const Pieces& bytes, const std::function<void()>& before_replacing = {});

// Makes a rename durable. Some network file systems cannot, and the rename still stands.
void sync_folder(const Path& folder);

// Starting from `folder`, or from the home folder for "~/".
Path absolute_path(const std::string& written, const Path& folder);

// Creates the folder and its parents. Throws bad input if that cannot be done.
void make_folder(const Path& path);

// The same, and only its owner may enter it.
void make_private_folders(const Path& path);

// Covey's own folder under XDG_CACHE_HOME. Empty for a user with no home.
Path cache_folder();

}  // namespace covey
