// The files that the doctor reads: the machine's own, or a folder that stands for /. Every path is as seen
// from inside, and links are followed inside, so none leads out. What cannot be read is noted, not thrown.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <optional>

#include "base/files.h"

namespace covey::doctor {

// A whole file, read as it is touched.
struct MappedFile {
  std::shared_ptr<void> mapping;
  std::string_view bytes;
};

// By path, their targets.
using Links = std::map<std::string, std::string>;

// A link to this ends the loader's search for its name, with nothing loaded. Every tree has one.
constexpr const char* kNullDevice = "/dev/null";

class Tree {
 public:
  // While it lives, the tree answers as if the links and their folders had been made, though it lists none.
  class Supposing {
   public:
    Supposing(const Tree& tree, Links links) : tree_(tree), earlier_(tree.supposed_) {
      tree.supposed_.merge(links);
    }
    Supposing(const Supposing&) = delete;
    Supposing& operator=(const Supposing&) = delete;
    ~Supposing() { tree_.supposed_ = std::move(earlier_); }

   private:
    const Tree& tree_;
    Links earlier_;
  };

  // With no root, the machine's own files. Relative paths start at `folder`.
  Tree(const std::optional<Path>& root, Path folder)
      : root_(root.value_or("")), is_live_(!root), folder_(std::move(folder)) {}

  bool is_live() const { return is_live_; }
  Path absolute(const Path& path) const { return folder_ / path; }

  // Without links or dots. Empty if nothing is there.
  std::optional<Path> real(const Path& path) const;

  // Where this process finds an entry of a folder that exists. A link there is not followed.
  Path outside(const Path& path) const;

  std::optional<struct stat> status(const Path& path) const;
  bool exists(const Path& path) const { return real(path).has_value(); }
  bool is_file(const Path& path) const;
  bool is_folder(const Path& path) const;

  // Each is empty if there is nothing to read. A text is cut at 16 MiB.
  std::string text(const Path& path) const;
  MappedFile map(const Path& path) const;

  // A folder's entries whose names match a shell pattern, in order.
  std::vector<Path> list(const Path& folder, const std::string& pattern = "*") const;

  // What was wrong with each path that could not be used.
  void note(const Path& path, const std::string& trouble) const { troubles_.emplace(path, trouble); }
  const std::map<Path, std::string>& troubles() const { return troubles_; }

 private:
  std::optional<Path> follow(const Path& path, int& links_left) const;
  bool holds_supposed_link(const Path& folder) const;
  void note_errno(const Path& path) const;

  std::string root_;
  bool is_live_;
  Path folder_;
  mutable std::map<std::string, std::optional<Path>> known_;
  mutable std::map<Path, std::string> troubles_;
  mutable Links supposed_;
};

}  // namespace covey::doctor
