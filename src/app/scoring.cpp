#include "app/scoring.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

namespace covey {
namespace {

void tell_of_test_data_without_owner(const Job& job, const Dataset& dataset) {
  const bool is_whole = job.model.personal.empty();
  if (is_whole && job.evaluate.finetune == 0 && job.algorithm.name != "ditto") return;
  const Clients& tested = dataset.test_clients;
  if (tested.count() == 0 && dataset.test.count() > 0 && is_whole && job.evaluate.holdout > 0)
    log::note(
        "data.test names no clients, so its scores are the global model's; those of validation are the "
        "clients' own");
  std::vector<std::string> strangers;
  for (int client = 0; const int match : matching_clients(tested, dataset.clients)) {
    if (match == kNoClient) strangers.push_back(tested.name(client));
    ++client;
  }
  if (strangers.empty()) return;
  log::warning(fmt::format("data.test has clients that do not train ({}), so {}", first_few(strangers),
                           is_whole ? "the global model scores them" : "other clients' models score them"));
}

}  // namespace

OutputForm output_form(const Job& job, const Dataset& dataset, int classes, int64_t outputs) {
  using Kind = OutputForm::Kind;
  if (classes > 0) return {Kind::Classes, classes, job.model.loss_settings.ignored};
  const int targets = std::max(dataset.target_width, 1);
  if (!dataset.has_labels || outputs != targets) return {};
  const auto are_bits = [](const Examples& examples) {
    return std::ranges::all_of(examples.targets, [](float target) { return target == 0 || target == 1; });
  };
  const bool is_binary = job.model.loss == kOwnLoss
                             ? dataset.classes <= 2 && are_bits(dataset.train) && are_bits(dataset.test)
                             : job.model.loss != "mse";
  // The pixels of a mask are all of one kind, and the columns of a table are not.
  const bool is_image = std::ranges::count_if(dataset.label_shape, [](int64_t side) { return side > 1; }) > 1;
  return {is_binary ? Kind::Binary : Kind::Numbers, is_image ? 1 : targets};
}

Scoring scoring_of(const Job& job, const Model& model) {
  for (const std::string& metric : job.evaluate.metrics) {
    if (const std::string misfit = misfit_of(metric, model.form); !misfit.empty())
      throw job.error(metric == job.evaluate.best ? "evaluate.best" : "evaluate.metrics",
                      fmt::format("{} {}", metric, misfit), "choose another metric");
  }
  if (job.evaluate.best == "accuracy" &&
      (model.form.kind == OutputForm::Kind::Numbers || model.form.kind == OutputForm::Kind::Unknown))
    throw job.error("evaluate.best", "this model predicts no classes, and so has no accuracy",
                    "choose another metric, such as loss");
  return {job.evaluate, model.form};
}

void require_scored_data(const Job& job, const Dataset& dataset) {
  const EvaluateSpec& wanted = job.evaluate;
  if (job.role != JobRole::Simulation || wanted.every == 0) return;
  tell_of_test_data_without_owner(job, dataset);
  if (wanted.holdout > 0) return;
  if (wanted.finetune > 0 && dataset.test_clients.count() == 0 && job.model.personal.empty()) {
    throw job.error("evaluate.finetune", "needs examples of each client's own to score it on",
                    "set evaluate.holdout, or give data.test a `client`");
  }
  if (wanted.watched().empty()) return;
  if (dataset.test.count() == 0)
    throw job.error(wanted.best.empty() ? "evaluate.patience" : "evaluate.best", "there is nothing to score",
                    "set evaluate.holdout, or add data.test");
  log::warning(
      "the model is chosen by data.test, whose score then flatters it; to choose by other examples, set "
      "evaluate.holdout");
}

std::string describe_labels(const Dataset& dataset) {
  return json_text(nlohmann::json{{"classes", dataset.classes},
                                  {"names", dataset.class_names},
                                  {"width", dataset.target_width},
                                  {"shape", dataset.label_shape},
                                  {"exist", dataset.has_labels},
                                  {"are_integers", dataset.labels_are_integers},
                                  {"are_classes", dataset.has_class_targets},
                                  {"inputs", dataset.shape}});
}

Shape described_inputs(const std::string& description) {
  return nlohmann::json::parse(description).at("inputs");
}

void assume_labels(const std::string& description, Dataset& dataset) {
  const auto labels = nlohmann::json::parse(description);
  labels.at("classes").get_to(dataset.classes);
  labels.at("names").get_to(dataset.class_names);
  labels.at("width").get_to(dataset.target_width);
  labels.at("shape").get_to(dataset.label_shape);
  labels.at("exist").get_to(dataset.has_labels);
  labels.at("are_integers").get_to(dataset.labels_are_integers);
  labels.at("are_classes").get_to(dataset.has_class_targets);
  dataset.test.targets = LargeArray<float>(int64_t{dataset.test.count()} * dataset.target_width);
}

}  // namespace covey
