#include "job/model_spec.h"

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

void parse_loss(const Section& job, const Path& folder, ModelSpec& spec) {
  LossSpec& settings = spec.loss_settings;
  if (job.has("loss", Document::Kind::Scalar) && job.find("loss")->text.find(".py") != std::string::npos) {
    settings.function = parse_source(job, "loss", folder);
    spec.loss = kOwnLoss;
    if (settings.function.function.empty())
      throw job.error("loss", "expected FILE.py:FUNCTION", "name the file and the function in it");
    return;
  }
  if (!job.has("loss", Document::Kind::Map)) {
    spec.loss = job.choice("loss");
    return;
  }
  const Section loss = job.section("loss");
  spec.loss = loss.choice("kind");
  if (loss.only_for({"smoothing", "ignore"}, "kind", spec.loss, {"cross_entropy"})) {
    settings.smoothing = static_cast<float>(loss.number("smoothing"));
    settings.ignored = static_cast<int>(loss.integer("ignore"));
  }
  loss.only_for({"weights"}, "kind", spec.loss, {"cross_entropy", "binary_cross_entropy"});
  if (loss.has("weights", Document::Kind::List)) {
    settings.weights = loss.numbers("weights");
  } else if (loss.has("weights")) {
    settings.is_balanced = loss.choice("weights") == "balanced";
  }
}

}  // namespace

Source parse_source(const Section& job, const std::string& key, const Path& folder) {
  const std::string path = job.path(key, folder).string();
  const size_t mark = path.rfind(".py:");
  if (path.ends_with(".py") || path.ends_with(".py:")) {
    throw job.error(key, "a Python file needs the name of a function to call",
                    fmt::format("write {}: FILE.py:FUNCTION", key));
  }
  if (mark == std::string::npos || path.find('/', mark) != std::string::npos) return {path, ""};
  return {path.substr(0, mark + 3), path.substr(mark + 4)};
}

ModelSpec parse_model(const Section& job, const Path& folder, const Words& builtins) {
  ModelSpec spec;
  if (job.has("init")) spec.init = parse_source(job, "init", folder);
  spec.name = job.text("model");
  if (spec.name.ends_with(".pt2") || spec.name.ends_with(".keras") || spec.name.ends_with(".py") ||
      spec.name.find(".py:") != std::string::npos) {
    spec.source = parse_source(job, "model", folder);
    if (job.has("initializer") && job.text("initializer") != "pytorch") {
      throw job.error("initializer", "is for built-in models; an imported one brings its own weights",
                      "remove it, or set `init` to other weights");
    }
  } else if (spec.name.find_first_of("./:") != std::string::npos) {
    throw job.error("model", fmt::format("cannot import {}", in_quotes(spec.name)),
                    spec.name.ends_with(".h5") || spec.name.ends_with(".hdf5")
                        ? "load it in Keras 3, and save it again with model.save('NAME.keras')"
                        : "give a .pt2 file from torch.export.save, a .keras file or FILE.py:FUNCTION; saved "
                          "weights go under `init`");
  } else {
    spec.name = job.choice_among("model", builtins);
    spec.initializer = job.choice("initializer");
  }
  parse_loss(job, folder, spec);
  spec.frozen = job.texts("frozen");
  spec.personal = job.texts("personal");
  return spec;
}

}  // namespace covey
