#include "job/model_spec.h"

#include "base/text.h"
#include "job/section.h"

namespace covey {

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
  if (spec.name.ends_with(".pt2") || spec.name.ends_with(".py") ||
      spec.name.find(".py:") != std::string::npos) {
    spec.source = parse_source(job, "model", folder);
    if (job.has("initializer") && job.text("initializer") != "pytorch") {
      throw job.error("initializer", "is for built-in models; an imported one brings its own weights",
                      "remove it, or set `init` to other weights");
    }
  } else if (spec.name.find_first_of("./:") != std::string::npos) {
    throw job.error(
        "model", fmt::format("cannot import {}", in_quotes(spec.name)),
        "give a .pt2 file from torch.export.save, or FILE.py:FUNCTION; saved weights go under `init`");
  } else {
    spec.name = job.choice_among("model", builtins);
    spec.initializer = job.choice("initializer");
  }
  spec.loss = job.choice("loss");
  return spec;
}

}  // namespace covey
