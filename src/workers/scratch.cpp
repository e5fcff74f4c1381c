#include "workers/scratch.h"

#include <cstdlib>

namespace covey::workers {
namespace {

struct PythonFile {
  std::string_view path;
  std::string_view text;
};

constexpr PythonFile kPythonFiles[] = {
#include "python_files.inc"  // made from python/ by the build
};

}  // namespace

Scratch::Scratch(std::string api) : api_(std::move(api)) {
  for (const PythonFile& file : kPythonFiles) {
    if (!file.path.starts_with("covey/") && !file.path.starts_with("standins/" + api_ + "/")) continue;
    make_folder((shared() / file.path).parent_path());
    File(shared() / file.path, File::Mode::Replace).write(file.text);
  }
  make_folder(shared());
  // Whatever the umask.
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path())) {
    std::filesystem::permissions(entry, std::filesystem::perms{entry.is_directory() ? 0755U : 0644U});
  }
}

std::string Scratch::python_path() const {
  // For work on the Python files without building again.
  const char* checkout = std::getenv("COVEY_PYTHON_DIR");
  const Path root = checkout != nullptr ? checkout : shared();
  return root.string() + (api_ == "covey" ? "" : ":" + (root / "standins" / api_).string());
}

}  // namespace covey::workers
