#include "cli/run_python.h"

#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

constexpr const char* kScript =
#include "export_model.inc"
    ;

void call_function(const Source& source, const PythonContext& context, const Path& out) {
  require_readable(source.file);
  const Path script = out.parent_path() / "covey_export.py";
  File(script, File::Mode::Replace).write(kScript);
  const std::string python = chosen_python();
  log::note(fmt::format("running {} with {}", describe(source), python));
  // -B leaves no __pycache__ beside the user's file.
  const int status =
      run_program({python, "-B", script, source.file, source.function, out, std::to_string(context.seed),
                   to_string(context.shape), std::to_string(context.classes)},
                  "set COVEY_PYTHON to a Python that has PyTorch, or give a .pt2 file, which needs none");
  if (status == 0 && std::filesystem::exists(out)) return;
  const Path explanation = out.string() + ".error";
  if (std::filesystem::exists(explanation)) {
    const std::vector<std::string> lines = split(read_file(explanation, kMiB), '\n');
    throw bad_input(fmt::format("{}: {}", describe(source), printable(lines.front())),
                    printable(lines.back()));
  }
  throw bad_input(
      fmt::format("{} gave no result: {} ended with status {}", describe(source), python, status),
      "fix the error above; a model that torch.export cannot trace can still train through trainer.command");
}

}  // namespace

std::string describe(const Source& source) {
  return printable(source.file.string() + (source.function.empty() ? "" : ":" + source.function));
}

Path export_from_python(const Source& source, const PythonContext& context, const Path& folder) {
  call_function(source, context, folder / "model.pt2");
  return folder / "model.pt2";
}

Tensors weights_from_python(const Source& source, const PythonContext& context) {
  const TemporaryFolder folder;
  call_function(source, context, folder.path() / "weights.npz");
  return read_weights(folder.path() / "weights.npz");
}

}  // namespace covey
