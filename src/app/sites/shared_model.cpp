#include "app/sites/shared_model.h"

#include "app/load_data.h"
#include "app/own_algorithm.h"
#include "base/text.h"
#include "data/text/tokens.h"

namespace covey {
namespace {

// What `load_data` would find, had it any examples.
LoadedData stated_data(const Job& job) {
  const DataSpec& spec = job.data;
  Dataset dataset;
  dataset.shape = spec.shape.empty() && !spec.features.empty() ? Shape{input_count(spec)} : spec.shape;
  dataset.class_names = spec.class_names;
  dataset.classes = spec.classes == 0 && !spec.positive.empty() ? 2 : spec.classes;
  if (spec.text) {
    dataset.shape = {spec.text->length};
    dataset.tokens = static_cast<int>(spec.text->vocabulary.size()) + kMarkTokens;
  }
  if (target_kind(spec) != TargetKind::Class) {
    dataset.target_width = std::max(1, spec.train ? static_cast<int>(spec.train->labels.size()) : 0);
  }
  if (!spec.transform.patch.empty() && dataset.shape.size() > 1) {
    dataset.label_shape.assign(dataset.shape.begin() + 1, dataset.shape.end());
    dataset.target_width = static_cast<int>(element_count(dataset.label_shape));
    dataset.has_class_targets = target_kind(spec) == TargetKind::Class;
  }
  const bool lacks_classes = dataset.outputs() == 0;
  if (dataset.shape.empty() || lacks_classes) {
    throw bad_input(
        fmt::format("{}: data.{} is required, as the training data stays at the sites", job.file.string(),
                    dataset.shape.empty() ? "shape" : "classes"),
        dataset.shape.empty()
            ? "state one example's shape, or a table's columns under data.features, or give data.test"
        : spec.text
            ? fmt::format("state how many there are, which is {} for the next token, or give data.test",
                          dataset.tokens)
            : "state how many there are, or their names in order, or give data.test");
  }
  set_scaling(spec, dataset);
  return {std::move(dataset)};
}

}  // namespace

net::DataTerms data_terms(const DataSpec& spec, const LoadedData& loaded) {
  net::DataTerms terms{spec.features.empty() ? column_names(loaded) : spec.features};
  if (const std::optional<Reading>& first = loaded.train ? loaded.train : loaded.test) {
    for (const Field& field :
         first->table && !first->lacks_a_header ? first->fields.labels : std::vector<Field>()) {
      terms.labels.push_back(printable(field.name));
    }
    terms.input_type =
        (loaded.train ? loaded.dataset.train : loaded.dataset.test).is_uint8 ? "uint8" : "float32";
  } else if (spec.train && !spec.features.empty()) {
    terms.labels = spec.train->labels;
  }
  return terms;
}

SharedModel load_shared_model(Job& job) {
  LoadedData loaded =
      job.data.test || job.data.synthetic ? load_data_with_readings(job.data, job.seed) : stated_data(job);
  Dataset& dataset = loaded.dataset;
  record_shape(dataset, job.resolved);
  if (target_kind(job.data) == TargetKind::Class) {
    job.resolved.set("data.classes", Document::scalar(std::to_string(dataset.classes)));
  }
  record_data(job.data, loaded, job.resolved);
  if (const std::vector<std::string> columns = column_names(loaded);
      job.data.features.empty() && !columns.empty()) {
    job.resolved.set("data.features", Document::list(columns));
  }
  net::DataTerms terms = data_terms(job.data, loaded);
  open_own_algorithm(job);
  Model model = load_model(job, dataset);
  job.algorithm.rule = model.rule;
  return {std::move(dataset), std::move(model), std::move(terms)};
}

}  // namespace covey
