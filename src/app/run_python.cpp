#include "app/run_python.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "model/unsupported.h"
#include "tensor/weights_file.h"
#include "workers/messages.h"

namespace covey {
namespace {

using nlohmann::json;

// As export_model.py has it.
constexpr int kUntraceableStatus = 3;

constexpr const char* kScript =
#include "export_model.inc"
    ;

constexpr std::pair<const char*, const char*> kScriptPackage[] = {
#include "export_files.inc"
};

// As covey_export/user_function.py reads it.
json describe_data(const PythonContext& context) {
  if (context.dataset == nullptr) return json::object();
  const Dataset& dataset = *context.dataset;
  const auto form = [](const Shape& shape, bool is_integer, float low, float high) {
    return json{{"shape", shape}, {"is_integer", is_integer}, {"low", low}, {"high", high}};
  };
  json data{{"tokens", dataset.tokens != 0 ? dataset.tokens : dataset.classes},
            {"input_key", dataset.input_key},
            {"arrays", json::object()},
            {"results", context.results},
            {"takes_integers", context.takes_integers},
            {"batch", context.batch},
            {"weights", context.weights},
            {"algorithm", context.algorithm},
            {"classes", dataset.classes},
            {"has_classes", dataset.labels_are_classes()}};
  for (const NamedArray& array : dataset.arrays)
    data["arrays"][array.key] = form(array.shape, array.is_integer, array.low, array.high);
  const LargeArray<float>& targets = (dataset.train.count() > 0 ? dataset.train : dataset.test).targets;
  const bool are_classes = dataset.labels_are_classes() || targets.empty();
  if (dataset.has_labels) {
    data["labels"] =
        are_classes ? form(dataset.label_shape, true, 0, static_cast<float>(std::max(dataset.classes - 1, 1)))
                    : form(dataset.label_shape, dataset.labels_are_integers, std::ranges::min(targets),
                           std::ranges::max(targets));
  }
  return data;
}

std::string in_ascii(const json& value) {
  return value.dump(-1, ' ', true, json::error_handler_t::replace);
}

void call_function(const Source& model, const PythonContext& context, const Path& out) {
  const Source& source = model.file.empty() ? context.loss : model;
  require_readable(source.file);
  const Path script = write_script(out.parent_path());
  const std::string python = chosen_python();
  log::note(fmt::format("running {} with {}", describe(source), python));
  // -B leaves no __pycache__ beside the user's file.
  const int status =
      run_program({python, "-B", script, model.file, model.function, out, context.loss.file,
                   context.loss.function, std::to_string(context.seed), to_string(context.shape),
                   std::to_string(context.classes), in_ascii(describe_data(context))},
                  "set COVEY_PYTHON to a Python that has PyTorch, or give a .pt2 file, which needs none");
  const Path loss_out = out.parent_path() / kLossArchive;
  if (status == 0 && std::filesystem::exists(context.loss.file.empty() ? out : loss_out)) return;
  const bool is_of_loss = std::filesystem::exists(loss_out.string() + ".error");
  const Path explanation = (is_of_loss ? loss_out : out).string() + ".error";
  if (std::filesystem::exists(explanation)) {
    const std::vector<std::string> lines = split(read_file(explanation, kMiB), '\n');
    const Error refusal = bad_input(
        fmt::format("{}: {}", describe(is_of_loss ? context.loss : source), printable(lines.front())),
        printable(lines.back()));
    if (status == kUntraceableStatus) throw Unsupported(refusal);
    throw Error(refusal);
  }
  throw bad_input(
      fmt::format("{} gave no result: {} ended with status {}", describe(source), python, status),
      "call the function in that Python yourself, to see whether it crashes or runs out of memory");
}

}  // namespace

Path write_script(const Path& parent) {
  Path folder = parent / "script";
  for (const auto& [name, text] : kScriptPackage) {
    make_folder((folder / name).parent_path());
    File(folder / name, File::Mode::Replace).write(text);
  }
  File(folder / "__main__.py", File::Mode::Replace).write(kScript);
  return folder;
}

std::string describe(const Source& source) {
  return printable(source.file.string() + (source.function.empty() ? "" : ":" + source.function));
}

PythonContext python_context(const Job& job, const Dataset& dataset, const Shape& input) {
  const int batch = std::min(job.local.batch, std::max(dataset.train.count(), dataset.test.count()));
  PythonContext context{input, dataset.outputs(), job.seed, &dataset, job.model.loss_settings.function,
                        batch};
  if (job.algorithm.has_client_hooks()) context.algorithm = describe_algorithm(job);
  if (context.loss.file.empty() && job.algorithm.hooks.contains("loss")) {
    context.loss = job.algorithm.source;
    context.algorithm["is_loss"] = true;
  }
  return context;
}

json describe_algorithm(const Job& job) {
  return {{"file", job.algorithm.source.file.string()},
          {"name", job.algorithm.source.function},
          {"arguments", json::parse(workers::json_of(job.algorithm.arguments))},
          {"frozen", job.model.frozen}};
}

Words hook_worker_command(const Path& folder) {
  return {chosen_python(), "-B", write_script(folder), "hooks"};
}

void export_from_python(const Source& source, const PythonContext& context, const Path& folder) {
  if (!context.loss.file.empty()) require_readable(context.loss.file);
  call_function(source, context, folder / kModelArchive);
}

Tensors weights_from_python(const Source& source, const PythonContext& context) {
  const TemporaryFolder folder;
  call_function(source, context, folder.path() / "weights.npz");
  return read_weights(folder.path() / "weights.npz");
}

Words torch_worker_command(const Job& job, const PythonContext& context, const Path& folder) {
  const ModelSpec& model = job.model;
  for (const Path& file : {model.source.file, context.loss.file}) {
    if (!file.empty()) require_readable(file);
  }
  const json setup{{"request",
                    {model.source.file.string(), model.is_imported() ? model.source.function : model.name, "",
                     model.loss_settings.function.file.string(), model.loss_settings.function.function,
                     context.seed, context.shape, context.classes, describe_data(context)}},
                   {"loss",
                    {{"kind", model.loss},
                     {"smoothing", model.loss_settings.smoothing},
                     {"ignore", model.loss_settings.ignored}}},
                   {"frozen", model.frozen},
                   {"precision", job.precision},
                   {"is_private", job.privacy.has_value()}};
  write_atomically(folder / "setup.json", in_ascii(setup));
  return {chosen_python(), "-B", write_script(folder), "train", folder / "setup.json"};
}

}  // namespace covey
