// A model of glibc's dynamic loader: which file each name gives one process, and whether it will work.
#pragma once

#include "base/environment.h"
#include "doctor/system_libraries.h"

namespace covey::doctor {

struct Loaded {
  Path path;  // as it was found, which is where its $ORIGIN is
  Path real;
  const ElfFile* elf = nullptr;
  std::string source;  // "LD_LIBRARY_PATH", "RUNPATH", "ld.so.cache", ...
  std::vector<std::string> names = {};
  int needed_by = -1;  // whose RPATH it inherits
  bool is_global = false;
};

struct LoadProblem {
  enum class Kind { Missing, Damaged, NoVersion, NoSymbol };

  Kind kind;
  std::string name;  // of the library, or of the symbol
  Path wanted_by;
  Path file = {};  // the damaged one, or the one without the version
  std::string version = {};
};

class Process {
 public:
  // Starts a program, with its preloads. If that is not an ELF file, only the preloads are loaded.
  Process(const SystemLibraries& libraries, const Path& program, const Environment& environment);

  // As dlopen with RTLD_NOW, called from a loaded file or else the program. Unlike that, it goes on after a
  // problem, and keeps what it could load.
  void open(const std::string& name, const Path& caller = {}, bool is_global = false);

  // The file that `open` would take, or stop at. Empty if there is none.
  Path locate(const std::string& name, const Path& caller) const;

  // Null if nothing has been loaded under that name, SONAME or path.
  const Loaded* find(const std::string& name) const;

  const std::vector<Loaded>& loaded() const { return loaded_; }
  const std::vector<LoadProblem>& problems() const { return problems_; }

 private:
  struct Place {
    Path path;
    const char* source;
  };

  std::vector<Path> folders_in(std::string_view list, const Path& owner) const;
  int index_of(const Path& caller) const;
  std::vector<Place> places_for(const std::string& name, int caller) const;
  int map(const std::string& name, int caller);
  std::vector<int> map_dependencies(std::vector<int> scope);
  void check(const Loaded& file, const std::vector<int>& scope);

  const SystemLibraries* libraries_;
  std::vector<Path> library_path_;
  std::vector<Loaded> loaded_;  // the first is the program, whose `elf` may be null
  std::vector<LoadProblem> problems_;
};

}  // namespace covey::doctor
