// What the dynamic loader reads of a 64-bit ELF file. Like the loader, this goes by the program headers and
// the hash table, so it touches a few pages of a library of a gigabyte, and needs no section headers.
#pragma once

#include <elf.h>

#include "doctor/tree.h"

namespace covey::doctor {

class ElfFile {
 public:
  struct Import {
    std::string_view name;
    std::string_view version = {};
  };

  struct NeededVersion {
    std::string_view file;
    std::string_view name;
  };

  // Throws bad input, saying why, if the file is not ELF or is damaged.
  explicit ElfFile(MappedFile file);

  // Without a version, any that the file offers by default will do.
  bool defines(const Import& symbol) const;

  // A file with no versions at all is taken to have every one.
  bool has_version(std::string_view name) const;

  int machine = EM_NONE;  // stays so for a 32-bit or big-endian file, of which nothing more is read
  std::string_view soname;
  std::vector<std::string_view> needed;
  std::optional<std::string_view> rpath;
  std::optional<std::string_view> runpath;
  std::vector<NeededVersion> needed_versions;
  std::vector<Import> imports;  // without the weak ones

 private:
  template <class T>
  T at(uint64_t offset, uint64_t index = 0) const;
  uint64_t table(int64_t tag) const;
  std::string_view text_at(uint64_t offset) const;
  void read_dynamic(const Elf64_Phdr& segment);
  std::map<int, std::string_view> read_versions();
  void read_imports(const std::map<int, std::string_view>& versions);
  bool is_definition(uint64_t index, const Import& symbol) const;

  MappedFile file_;
  std::vector<Elf64_Phdr> segments_;
  std::map<int64_t, uint64_t> tags_;
  std::map<int, std::string_view> own_versions_;
  uint64_t strings_ = 0;
  uint64_t symbols_ = 0;
  uint64_t symbol_versions_ = 0;
  uint64_t gnu_hash_ = 0;
  uint32_t unhashed_ = 0;  // the symbols that the GNU table leaves out, which come first
};

}  // namespace covey::doctor
