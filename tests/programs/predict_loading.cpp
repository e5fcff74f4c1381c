// predict_loading PROGRAM LD_LIBRARY_PATH LD_PRELOAD [NAME CALLER IS_GLOBAL]...
// Prints what the model of the loader expects of each dlopen in turn, as tests/cli/test_loader.py's program
// does.
#include <iostream>
#include <span>

#include "doctor/loader.h"

int main(int argc, char** argv) try {
  using namespace covey::doctor;
  const Tree tree(std::nullopt, std::filesystem::current_path());
  const SystemLibraries libraries(tree);
  Process process(libraries, argv[1], {{"LD_LIBRARY_PATH", argv[2]}, {"LD_PRELOAD", argv[3]}});
  for (int index = 4; index + 2 < argc; index += 3) {
    const Loaded* caller = process.find(argv[index + 1]);
    Process after = process;
    after.open(argv[index], caller != nullptr ? caller->path : "", argv[index + 2][0] == '1');
    if (!after.problems().empty()) {
      std::cout << "failed\n";
      continue;
    }
    process = after;
    for (const Loaded& file : std::span(process.loaded()).subspan(1)) std::cout << file.real.string() << ' ';
    std::cout << '\n';
  }
} catch (const std::exception&) {
  return 1;
}
