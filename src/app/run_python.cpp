#include "app/run_python.h"

#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "model/import/torch/import.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

constexpr const char* kScript =
#include "export_model.inc"
    ;

constexpr std::pair<const char*, const char*> kScriptPackage[] = {
#include "export_files.inc"
};

// Returns a folder that Python can run.
Path write_script(const Path& parent) {
  Path folder = parent / "script";
  for (const auto& [name, text] : kScriptPackage) {
    make_folder((folder / name).parent_path());
    File(folder / name, File::Mode::Replace).write(text);
  }
  File(folder / "__main__.py", File::Mode::Replace).write(kScript);
  return folder;
}

// Returns the script's refusal, if it made one.
std::optional<Error> call_function(const Source& source, const PythonContext& context, const Path& out) {
  require_readable(source.file);
  const Path script = write_script(out.parent_path());
  const std::string python = chosen_python();
  log::note(fmt::format("running {} with {}", describe(source), python));
  // -B leaves no __pycache__ beside the user's file.
  const int status =
      run_program({python, "-B", script, source.file, source.function, out, std::to_string(context.seed),
                   to_string(context.shape), std::to_string(context.classes)},
                  "set COVEY_PYTHON to a Python that has PyTorch, or give a .pt2 file, which needs none");
  if (status == 0 && std::filesystem::exists(out)) return std::nullopt;
  const Path explanation = out.string() + ".error";
  if (std::filesystem::exists(explanation)) {
    const std::vector<std::string> lines = split(read_file(explanation, kMiB), '\n');
    return bad_input(fmt::format("{}: {}", describe(source), printable(lines.front())),
                     printable(lines.back()));
  }
  throw bad_input(
      fmt::format("{} gave no result: {} ended with status {}", describe(source), python, status),
      "call the function in that Python yourself, to see whether it crashes or runs out of memory");
}

}  // namespace

std::string describe(const Source& source) {
  return printable(source.file.string() + (source.function.empty() ? "" : ":" + source.function));
}

Path export_from_python(const Source& source, const PythonContext& context, const Path& folder) {
  Path archive = folder / "model.pt2";
  const std::optional<Error> refusal = call_function(source, context, archive);
  if (!refusal) return archive;
  // The script compares only a graph that the engine could run, so the engine's own objection comes first.
  if (std::filesystem::exists(archive)) {
    Graph graph(context.shape);
    torch::add_exported(graph, torch::read_pt2(archive, describe(source)), Loss::SquaredError);
  }
  throw Error(*refusal);
}

Tensors weights_from_python(const Source& source, const PythonContext& context) {
  const TemporaryFolder folder;
  if (const std::optional<Error> refusal = call_function(source, context, folder.path() / "weights.npz")) {
    throw Error(*refusal);
  }
  return read_weights(folder.path() / "weights.npz");
}

}  // namespace covey
