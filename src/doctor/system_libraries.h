// The libraries of a tree, each read once, and where its loader looks when nothing else says.
#pragma once

#include "doctor/elf.h"

namespace covey::doctor {

class SystemLibraries {
 public:
  explicit SystemLibraries(const Tree& tree);

  const Tree& tree() const { return tree_; }

  // Null if the file is damaged, which the tree then notes.
  const ElfFile* elf(const Path& path) const;

  // What ld.so.cache lists for a name, best first. With no cache, what its configuration would give.
  std::vector<Path> cached(const std::string& name) const;

  const std::vector<Path>& configured_folders() const { return configured_; }
  static const std::vector<Path>& default_folders();

 private:
  void read_cache(const std::string& bytes);
  void read_configuration(const Path& file, int depth);

  const Tree& tree_;
  std::multimap<std::string, Path> cache_;
  std::vector<Path> configured_;
  std::vector<Path> configurations_read_;
  mutable std::map<Path, std::unique_ptr<ElfFile>> files_;
};

}  // namespace covey::doctor
