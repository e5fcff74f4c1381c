#include "doctor/elf.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace covey::doctor {
namespace {

constexpr int kMostEntries = 4096;  // of any list of libraries or versions
constexpr int kHiddenVersion = 0x8000;

Error damaged(const char* why) {
  return bad_input(why, "");
}

uint32_t gnu_hash_of(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

}  // namespace

template <class T>
T ElfFile::at(uint64_t offset, uint64_t index) const {
  const size_t size = file_.bytes.size();
  if (offset > size || index >= (size - offset) / sizeof(T)) {
    throw damaged("it is cut short, or points outside itself");
  }
  T value;
  std::memcpy(&value, file_.bytes.data() + offset + index * sizeof(T), sizeof value);
  return value;
}

// Where in the file a table lies, or 0 if there is none.
uint64_t ElfFile::table(int64_t tag) const {
  if (!tags_.contains(tag)) return 0;
  const uint64_t address = tags_.at(tag);
  for (const Elf64_Phdr& segment : segments_) {
    if (address - segment.p_vaddr < segment.p_filesz) return address - segment.p_vaddr + segment.p_offset;
  }
  throw damaged("one of its tables lies outside it");
}

std::string_view ElfFile::text_at(uint64_t offset) const {
  at<char>(strings_, offset);
  const std::string_view rest = file_.bytes.substr(strings_ + offset);
  return rest.substr(0, rest.find('\0'));
}

ElfFile::ElfFile(MappedFile file) : file_(std::move(file)) {
  if (!file_.bytes.starts_with(ELFMAG)) throw damaged("it is not an ELF file");
  const auto header = at<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) return;
  machine = header.e_machine;
  std::optional<Elf64_Phdr> dynamic;
  for (int index = 0; index < header.e_phnum; ++index) {
    const auto segment = at<Elf64_Phdr>(header.e_phoff, index);
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
    if (segment.p_type != PT_LOAD || segment.p_filesz == 0) continue;
    at<char>(segment.p_offset, segment.p_filesz - 1);
    segments_.push_back(segment);
  }
  if (segments_.empty()) throw damaged("it has nothing to load");
  if (!dynamic) return;
  read_dynamic(*dynamic);
  read_imports(read_versions());
}

void ElfFile::read_dynamic(const Elf64_Phdr& segment) {
  std::vector<uint64_t> names;
  for (int index = 0; index < kMostEntries; ++index) {
    const auto entry = at<Elf64_Dyn>(segment.p_offset, index);
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_NEEDED) names.push_back(entry.d_un.d_val);
    tags_[entry.d_tag] = entry.d_un.d_val;
  }
  strings_ = table(DT_STRTAB);
  symbols_ = table(DT_SYMTAB);
  symbol_versions_ = table(DT_VERSYM);
  gnu_hash_ = table(DT_GNU_HASH);
  for (const uint64_t name : names) needed.push_back(text_at(name));
  if (tags_.contains(DT_SONAME)) soname = text_at(tags_[DT_SONAME]);
  if (tags_.contains(DT_RUNPATH)) runpath = text_at(tags_[DT_RUNPATH]);
  if (tags_.contains(DT_RPATH) && !runpath) rpath = text_at(tags_[DT_RPATH]);
}

// Returns the names of those that it needs, by their numbers.
std::map<int, std::string_view> ElfFile::read_versions() {
  int entries = 0;
  const auto advance = [&](uint64_t& offset, uint32_t step) {
    if (++entries > kMostEntries) throw damaged("its list of versions has no end");
    offset = step == 0 ? 0 : offset + step;
  };
  for (uint64_t offset = table(DT_VERDEF); offset != 0; advance(offset, at<Elf64_Verdef>(offset).vd_next)) {
    const auto entry = at<Elf64_Verdef>(offset);
    own_versions_[entry.vd_ndx] = text_at(at<Elf64_Verdaux>(offset + entry.vd_aux).vda_name);
  }
  std::map<int, std::string_view> wanted;
  for (uint64_t offset = table(DT_VERNEED); offset != 0; advance(offset, at<Elf64_Verneed>(offset).vn_next)) {
    const auto entry = at<Elf64_Verneed>(offset);
    for (uint64_t inner = offset + entry.vn_aux; inner != 0;
         advance(inner, at<Elf64_Vernaux>(inner).vna_next)) {
      const auto version = at<Elf64_Vernaux>(inner);
      wanted[version.vna_other] = text_at(version.vna_name);
      if ((version.vna_flags & VER_FLG_WEAK) == 0) {
        needed_versions.push_back({text_at(entry.vn_file), text_at(version.vna_name)});
      }
    }
  }
  return wanted;
}

void ElfFile::read_imports(const std::map<int, std::string_view>& versions) {
  // Both kinds of table have the count as their second word.
  if (const uint64_t hash = gnu_hash_ != 0 ? gnu_hash_ : table(DT_HASH)) unhashed_ = at<uint32_t>(hash, 1);
  // A file that defines nothing may give no count. Its names follow its symbols.
  if (gnu_hash_ != 0 && unhashed_ <= 1 && at<uint32_t>(gnu_hash_) == 1 && at<uint32_t>(gnu_hash_, 6) == 0 &&
      strings_ > symbols_) {
    unhashed_ = (strings_ - symbols_) / sizeof(Elf64_Sym);
  }
  for (uint32_t index = 1; index < unhashed_; ++index) {
    const auto symbol = at<Elf64_Sym>(symbols_, index);
    if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL) continue;
    const auto version =
        symbol_versions_ != 0 ? versions.find(at<uint16_t>(symbol_versions_, index)) : versions.end();
    imports.push_back({text_at(symbol.st_name), version != versions.end() ? version->second : ""});
  }
}

bool ElfFile::is_definition(uint64_t index, const Import& symbol) const {
  const auto entry = at<Elf64_Sym>(symbols_, index);
  if (entry.st_shndx == SHN_UNDEF || text_at(entry.st_name) != symbol.name) return false;
  const int marked = symbol_versions_ != 0 ? at<uint16_t>(symbol_versions_, index) : VER_NDX_GLOBAL;
  const int number = marked & ~kHiddenVersion;
  if (symbol.version.empty()) return marked == number || number == VER_NDX_GLOBAL + 1;
  return number <= VER_NDX_GLOBAL ||
         (own_versions_.contains(number) && own_versions_.at(number) == symbol.version);
}

bool ElfFile::defines(const Import& symbol) const try {
  if (gnu_hash_ == 0) {
    for (uint32_t index = 1; index < unhashed_; ++index) {
      if (is_definition(index, symbol)) return true;
    }
    return false;
  }
  const uint32_t hash = gnu_hash_of(symbol.name);
  const auto bucket_count = at<uint32_t>(gnu_hash_);
  const uint64_t buckets = gnu_hash_ + 4 * sizeof(uint32_t) + at<uint32_t>(gnu_hash_, 2) * sizeof(uint64_t);
  for (uint64_t index = bucket_count == 0 ? 0 : at<uint32_t>(buckets, hash % bucket_count);
       index != 0 && index >= unhashed_; ++index) {
    // A chain holds its symbols' hashes, with the lowest bit set on the last.
    const auto link = at<uint32_t>(buckets, bucket_count + index - unhashed_);
    if ((link | 1) == (hash | 1) && is_definition(index, symbol)) return true;
    if ((link & 1) != 0) break;
  }
  return false;
} catch (const Error&) {
  return false;  // a damaged table defines nothing
}

bool ElfFile::has_version(std::string_view name) const {
  return own_versions_.empty() ||
         std::ranges::any_of(own_versions_, [&](const auto& entry) { return entry.second == name; });
}

}  // namespace covey::doctor
