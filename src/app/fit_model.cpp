#include "app/fit_model.h"

#include <algorithm>

#include "app/run_python.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/named_arrays.h"
#include "data/pixels.h"
#include "job/site_file.h"
#include "model/initializer.h"
#include "model/ops.h"

namespace covey {
namespace {

std::string name_of_model(const Job& job) {
  return job.model.is_imported() ? describe(job.model.source) : job.model.name;
}

void require_usable(const DataSpec& data, const NamedArray& array, const std::string& name) {
  if (data.site && std::ranges::count(data.allowed_arrays, array.key, array_key) == 0) {
    throw Misfit(
        bad_input(fmt::format("the job's model reads the array {} of this site's data", in_quotes(name)),
                  "if it may, list the name under allow.arrays in the site's file"),
        "the job's model reads an array that its allow.arrays does not list");
  }
  if (data.transform.moves_pixels() &&
      std::ranges::count_if(array.shape, [](int64_t side) { return side > 1; }) > 1) {
    throw bad_input(
        fmt::format("data: crops and flips move only the images, and the array {} has shape {} for each",
                    in_quotes(name), to_string(array.shape)),
        "remove data.augment and data.center_crop, or make the array a channel of x");
  }
}

Error unmatched(const Job& job, const Graph& graph, const char* key, const std::string& pattern) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : expected_weights(graph)) names.push_back(tensor.name);
  return job.error(key,
                   fmt::format("{} matches none of the model's weights, which are {}", in_quotes(pattern),
                               first_few(names)),
                   "a pattern must match a whole name, as backbone.* does");
}

}  // namespace

void add_transforms(Graph& graph, const DataSpec& data, const Dataset& dataset) {
  const TransformSpec& spec = data.transform;
  const Shape in = graph.value(Graph::kInput).shape;
  if (spec.moves_pixels()) {
    if (in.size() != 3) {
      throw bad_input(
          fmt::format("data: crops and flips need images, and the examples have shape {}", to_string(in)),
          "set data.shape to [channels, height, width] if the rows are flattened images");
    }
    if (std::ranges::count_if(dataset.label_shape, [](int64_t side) { return side > 1; }) > 1) {
      throw bad_input(
          fmt::format("data: crops and flips move only the images, and the labels have shape {} for each",
                      to_string(dataset.label_shape)),
          "remove data.augment and data.center_crop, or crop images and labels when you save them");
    }
    const Shape size = spec.crop.empty() ? Shape{in[1], in[2]} : spec.crop;
    if (size[0] > in[1] || size[1] > in[2]) {
      throw bad_input(
          fmt::format("data: a crop of {}x{} does not fit images of {}x{}", size[0], size[1], in[1], in[2]),
          "use a smaller crop");
    }
    crop(graph, {size[0], size[1], spec.random_crop, spec.pad, spec.flip, dataset.background});
  }
  if (data.standardize == "image") standardize(graph, graph.output());
}

bool is_scaled(const Job& job, const Dataset& dataset) {
  const auto all_are = [](const std::vector<float>& values, float value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  return !all_are(dataset.mean, 0) || !all_are(dataset.deviation, 1) || job.data.standardize != "none" ||
         (job.data.divisor != 0 && job.data.divisor != 1);
}

void give_raw_values(const Job& job, Dataset& dataset, const char* reason) {
  if (is_scaled(job, dataset)) {
    throw bad_input(fmt::format("{} {}, and the job scales its data", name_of_model(job), reason),
                    "remove data.mean, data.std, data.divisor and data.standardize");
  }
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    if (examples->is_uint8) divide_bytes(*examples, 1);
  }
}

void require_outputs(const Job& job, const Dataset& dataset, int outputs) {
  const bool by_class = dataset.labels_are_classes();
  if (outputs == dataset.outputs()) return;
  const std::string counts = fmt::format(
      "{} gives {} for each example, and the data has {}", name_of_model(job),
      format_count(outputs, "output"),
      by_class ? fmt::format("{} classes", dataset.classes) : format_count(dataset.target_width, "target"));
  if (by_class && outputs > dataset.classes) return log::warning(counts);
  throw bad_input(counts, outputs == 1 && dataset.classes == 2
                              ? "set loss: binary_cross_entropy, or give the model an output for each class"
                              : fmt::format("under loss {}, the model's last layer needs {}", job.model.loss,
                                            format_count(dataset.outputs(), "output")));
}

void require_frozen_names(const Job& job, const Graph& graph) {
  for (const std::string& pattern : job.model.frozen) {
    if (std::ranges::none_of(graph.parameters(),
                             [&](const Parameter& each) { return each.matches(pattern); }))
      throw unmatched(job, graph, "frozen", pattern);
  }
}

std::set<std::string> tensors_of_norms(const Graph& graph) {
  std::set<std::string> names;
  for (const auto& op : graph.ops()) {
    for (const ParameterId id : op->parameters) {
      if (op->kind != "norm" || id == kNoParameter) continue;
      const std::string& name = graph.parameter(id).name;
      names.insert(name);
      names.insert(name.substr(0, name.rfind('.') + 1) + "num_batches_tracked");
    }
  }
  return names;
}

void mark_personal(const Job& job, Graph& graph, const std::set<std::string>& norms) {
  for (const std::string& pattern : job.model.personal) {
    bool is_matched = false;
    for (ParameterId id = 0; id < std::ssize(graph.parameters()); ++id) {
      Parameter& parameter = graph.parameter(id);
      if (pattern == kNorms ? !norms.contains(parameter.name) : !parameter.matches(pattern)) continue;
      is_matched = true;
      parameter.is_personal = parameter.role == Parameter::Role::Trained ||
                              parameter.role == Parameter::Role::Statistic || parameter.ticks != 0;
    }
    if (!is_matched && pattern == kNorms)
      throw job.error("personal", "the model has no norm layer with weights or statistics",
                      "name its layers, as in fc.*");
    if (!is_matched) throw unmatched(job, graph, "personal", pattern);
  }
}

void require_separate_examples(const Job& job, const Graph& graph) {
  if (!job.example_privacy) return;
  for (const auto& op : graph.ops()) {
    if (!op->pools_batch && op->kind != "all_examples") continue;
    throw job.error(
        "privacy.unit",
        fmt::format("{} mixes the examples of a batch, so clipping one's gradient would not bound its effect",
                    in_quotes(op->layer)),
        op->kind == "norm" ? "use GroupNorm or LayerNorm in place of BatchNorm"
                           : "use a loss that is a mean over examples");
  }
}

const NamedArray* use_array(const Job& job, Dataset& dataset, const std::string& name, bool as_integers) {
  const NamedArray* array = ask_for_array(dataset, name, as_integers);
  if (array != nullptr) require_usable(job.data, *array, name);
  return array;
}

}  // namespace covey
