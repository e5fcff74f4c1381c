#include "workers/script_scores.h"

#include <fmt/format.h>

#include <cmath>

#include "base/error.h"

namespace covey::workers {
namespace {

Error unfit_outputs(const std::string& cause) {
  return bad_input(cause,
                   "reply to an evaluation with labels=, and one of logits=, probabilities= or predictions=");
}

std::vector<float> floats_of(const Tensors& tensors, const TensorInfo& tensor) {
  std::vector<float> values(element_count(tensor.shape));
  convert(tensor.type, tensors.bytes(tensor).data(), std::span(values));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw unfit_outputs(fmt::format("its {} are not all finite", tensor.name));
  return values;
}

OutputForm form_of(const TensorInfo& outputs, const TensorInfo& labels) {
  using Kind = OutputForm::Kind;
  OutputForm form{.are_chances = outputs.name == "probabilities"};
  const int64_t count = element_count(labels.shape);
  const int64_t last = outputs.shape.size() > 1 ? outputs.shape.back() : 1;
  if (element_count(outputs.shape) == count) {
    form.kind = outputs.name == "predictions" ? Kind::Numbers : Kind::Binary;
    form.width = outputs.shape.size() == 2 ? static_cast<int>(last) : 1;
  } else if (element_count(outputs.shape) == count * last && outputs.name != "predictions") {
    form.kind = Kind::Classes;
    form.width = static_cast<int>(last);
  } else {
    throw unfit_outputs(fmt::format("its {} have shape {}, and its labels {}; any classes come last",
                                    outputs.name, to_string(outputs.shape), to_string(labels.shape)));
  }
  return form;
}

}  // namespace

Predictions predictions_in(const StoredTensors& reply, const EvaluateSpec& wanted) {
  Predictions predictions;
  if (!reads_outputs(wanted)) return predictions;
  const Tensors sent = load(reply);
  const TensorInfo* labels = sent.find("labels");
  const TensorInfo* outputs = nullptr;
  for (const char* name : {"logits", "probabilities", "predictions"})
    outputs = outputs != nullptr ? outputs : sent.find(name);
  if (labels == nullptr || outputs == nullptr) throw unfit_outputs("its reply has no labels and outputs");
  if (element_count(labels->shape) == 0) return predictions;
  const OutputForm form = form_of(*outputs, *labels);
  for (const std::string& metric : wanted.metrics) {
    if (const std::string misfit = misfit_of(metric, form); !misfit.empty())
      throw unfit_outputs(fmt::format("{} {}", metric, misfit));
  }
  predictions.add(wanted, form, floats_of(sent, *outputs), floats_of(sent, *labels));
  // As at a site, so that a job scores the same in both places.
  predictions.coarsen();
  return predictions;
}

}  // namespace covey::workers
