#include "doctor/loader.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"

namespace covey::doctor {
namespace {

std::string with_colons(std::string list, std::string_view separators) {
  std::ranges::replace_if(
      list, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ':');
  return list;
}

}  // namespace

Process::Process(const SystemLibraries& libraries, const Path& program, const Environment& environment)
    : libraries_(&libraries) {
  const Tree& tree = libraries.tree();
  const Path real = tree.real(program).value_or(program);
  loaded_.push_back(
      {real, real, tree.map(real).bytes.starts_with(ELFMAG) ? libraries.elf(real) : nullptr, "the program"});
  library_path_ = folders_in(with_colons(value_of(environment, "LD_LIBRARY_PATH"), ";"), real);
  for (const std::string source : {"LD_PRELOAD", "/etc/ld.so.preload"}) {
    const std::string list = source == "LD_PRELOAD" ? value_of(environment, source) : tree.text(source);
    for (const std::string& name : split(with_colons(list, " \t\n"), ':')) {
      if (const int index = name.empty() ? -1 : map(name, 0); index > 0) loaded_[index].source = source;
    }
  }
  // The loader only warns of a preload that it cannot open.
  problems_.clear();
  std::vector<int> scope(loaded_.size());
  std::iota(scope.begin(), scope.end(), 0);
  for (const int index : map_dependencies(scope)) loaded_[index].is_global = true;
}

std::vector<Path> Process::folders_in(std::string_view list, const Path& owner) const {
  std::vector<Path> folders;
  if (list.empty()) return folders;
  // TensorFlow's list names each folder hundreds of times.
  std::set<std::string> seen;
  for (std::string folder : split(list, ':')) {
    if (!seen.insert(folder).second) continue;
    for (const std::string_view mark : {"$ORIGIN", "${ORIGIN}"}) {
      if (const size_t place = folder.find(mark); place != std::string::npos) {
        folder.replace(place, mark.size(), owner.parent_path());
      }
    }
    // An empty entry is the working folder.
    const Tree& tree = libraries_->tree();
    if (!tree.is_folder(folder)) continue;
    // For reading, without its dots, unless a link makes that another folder.
    const Path plain = (tree.absolute(folder) / "").lexically_normal().parent_path();
    folders.push_back(tree.real(plain) == tree.real(folder) ? plain : tree.absolute(folder));
  }
  return folders;
}

std::vector<Process::Place> Process::places_for(const std::string& name, int caller) const {
  if (name.find('/') != std::string::npos) return {{libraries_->tree().absolute(name), "its path"}};
  std::vector<Place> places;
  const auto add = [&](const std::vector<Path>& folders, const char* source) {
    for (const Path& folder : folders) places.push_back({folder / name, source});
  };
  const Loaded& own = loaded_[caller];
  const bool has_runpath = own.elf != nullptr && own.elf->runpath;
  // Up through those that needed it, and always to the program.
  for (int index = caller; !has_runpath && index >= 0;
       index = index == 0 ? -1 : std::max(0, loaded_[index].needed_by)) {
    if (const ElfFile* elf = loaded_[index].elf) {
      add(folders_in(elf->rpath.value_or(""), loaded_[index].path), "RPATH");
    }
  }
  add(library_path_, "LD_LIBRARY_PATH");
  if (has_runpath) add(folders_in(own.elf->runpath.value_or(""), own.path), "RUNPATH");
  for (const Path& path : libraries_->cached(name)) places.push_back({path, "ld.so.cache"});
  add(SystemLibraries::default_folders(), "a default folder");
  return places;
}

const Loaded* Process::find(const std::string& name) const {
  const auto found = std::ranges::find_if(loaded_, [&](const Loaded& file) {
    return file.elf != nullptr &&
           (file.path == name || file.elf->soname == name || std::ranges::count(file.names, name) > 0);
  });
  return found != loaded_.end() ? &*found : nullptr;
}

int Process::index_of(const Path& caller) const {
  const Loaded* asking = caller.empty() ? nullptr : find(caller);
  return asking != nullptr ? static_cast<int>(asking - loaded_.data()) : 0;
}

Path Process::locate(const std::string& name, const Path& caller) const {
  if (const Loaded* known = find(name)) return known->path;
  for (const Place& place : places_for(name, index_of(caller))) {
    if (libraries_->tree().exists(place.path)) return place.path;
  }
  return {};
}

// Returns the file's index, or -1.
int Process::map(const std::string& name, int caller) {
  if (const Loaded* known = find(name)) return static_cast<int>(known - loaded_.data());
  const Tree& tree = libraries_->tree();
  const ElfFile* asking = loaded_[caller].elf;
  for (const auto& [path, source] : places_for(name, caller)) {
    if (!tree.exists(path)) continue;
    const ElfFile* elf = libraries_->elf(path);
    if (elf == nullptr) {
      problems_.push_back({LoadProblem::Kind::Damaged, name, loaded_[caller].path, path});
      return -1;
    }
    if (elf->machine == EM_NONE || (asking != nullptr && elf->machine != asking->machine)) continue;
    auto same = std::ranges::find(loaded_, elf, &Loaded::elf);
    if (same == loaded_.end()) {
      same = loaded_.insert(same, {path, tree.real(path).value(), elf, source, {}, caller});
    }
    same->names.push_back(name);
    return static_cast<int>(same - loaded_.begin());
  }
  problems_.push_back({LoadProblem::Kind::Missing, name, loaded_[caller].path});
  return -1;
}

// Breadth first, as the loader goes. Returns the scope with all that it needs.
std::vector<int> Process::map_dependencies(std::vector<int> scope) {
  for (size_t next = 0; next < scope.size(); ++next) {
    const ElfFile* elf = loaded_[scope[next]].elf;
    if (elf == nullptr) continue;
    for (const std::string_view name : elf->needed) {
      const int index = map(std::string(name), scope[next]);
      if (index >= 0 && std::ranges::count(scope, index) == 0) scope.push_back(index);
    }
  }
  return scope;
}

void Process::check(const Loaded& file, const std::vector<int>& scope) {
  for (const auto& [library, version] : file.elf->needed_versions) {
    const Loaded* found = find(std::string(library));
    if (found == nullptr || found->elf->has_version(version)) continue;
    problems_.push_back(
        {LoadProblem::Kind::NoVersion, std::string(library), file.path, found->path, std::string(version)});
  }
  std::vector<const ElfFile*> visible;
  for (int index = 0; index < std::ssize(loaded_); ++index) {
    const Loaded& other = loaded_[index];
    if (other.elf != nullptr && (other.is_global || std::ranges::count(scope, index) > 0)) {
      visible.push_back(other.elf);
    }
  }
  for (const ElfFile::Import& symbol : file.elf->imports) {
    if (std::ranges::any_of(visible, [&](const ElfFile* elf) { return elf->defines(symbol); })) continue;
    problems_.push_back(
        {LoadProblem::Kind::NoSymbol, std::string(symbol.name), file.path, {}, std::string(symbol.version)});
  }
}

void Process::open(const std::string& name, const Path& caller, bool is_global) {
  const auto earlier = static_cast<int>(loaded_.size());
  const int root = map(name, index_of(caller));
  if (root < 0) return;
  // The caller's RPATH finds the file, but is not handed down to what that needs.
  if (root >= earlier) loaded_[root].needed_by = -1;
  const std::vector<int> scope = map_dependencies({root});
  for (const int index : scope) {
    if (index >= earlier) check(loaded_[index], scope);
  }
  for (const int index : scope) loaded_[index].is_global = loaded_[index].is_global || is_global;
}

}  // namespace covey::doctor
