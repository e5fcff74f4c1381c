#include "app/sites/site_data.h"

#include "app/load_data.h"
#include "app/training_clients.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/local_work.h"

namespace covey {
namespace {

// What the server, and so every member, may be told: nothing that the site's data or file holds.
// Empty if the job is not the cause.
std::optional<std::string> summary_of_misfit(DataSpec spec) {
  const auto can_be_read = [&] {
    try {
      load_data_with_readings(spec, 0);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  spec.classes = 0;
  spec.class_names.clear();
  spec.positive.clear();
  if (can_be_read()) return "its labels are not those of the job's data.classes or data.positive";
  spec.features.clear();
  spec.categories.clear();
  spec.shape.clear();
  spec.mean = {0};
  spec.deviation = {1};
  if (can_be_read())
    return "its inputs are not those of the job's data.shape, data.features or data.categories";
  return std::nullopt;
}

// Each site would scale its images by those that it happens to have.
void refuse_own_divisor(const Job& job, const Reading& images, const SiteFile& site) {
  if (job.data.divisor != 0 || images.divisor == 0 || images.divisor == UINT16_MAX) return;
  throw Misfit(bad_input(fmt::format("{}: the 16-bit images reach about {}, and the job has no data.divisor",
                                     site.file.string(), images.divisor),
                         "have the job state it, so that every site scales its images alike"),
               "it needs the job to state data.divisor");
}

}  // namespace

LoadedData load_site_data(const Job& job, const SiteFile& site, int outputs) {
  LoadedData loaded;
  try {
    loaded = load_data_with_readings(job.data, job.seed);
  } catch (const Error& error) {
    if (error.exit_status() != kExitBadInput) throw;
    const std::optional<std::string> summary = summary_of_misfit(job.data);
    if (!summary) throw Misfit(error, "its data cannot be read; its own log says why");
    throw Misfit(bad_input(fmt::format("{} does not fit the job: {}", site.file.string(), error.what()),
                           "the job's shape, columns and classes bind every site: correct the data, or have "
                           "the job changed"),
                 *summary);
  }
  const Dataset& dataset = loaded.dataset;
  if (!site.allow.columns.empty() && column_names(loaded).empty()) {
    throw Misfit(
        bad_input(fmt::format("{}: allow.columns: the data is not a table with a header", site.file.string()),
                  "remove that key"),
        "its data cannot be read; its own log says why");
  }
  const bool trains = outputs > 0 || job.trainer;
  if (trains && loaded.train) refuse_own_divisor(job, *loaded.train, site);
  // Each site would number them by the names that it happens to have.
  if (trains && job.data.class_names.empty() && !dataset.class_names.empty()) {
    throw Misfit(
        bad_input(fmt::format("{}: the labels are names ({}), and the job does not say which number each has",
                              site.file.string(), first_few(dataset.class_names)),
                  "have the job list them, in order, under data.classes"),
        "its labels are names, and the job's data.classes lists none");
  }
  if (outputs > 0 && dataset.outputs() != outputs) {
    const std::string difference = fmt::format("has {} for each example, and the job's model gives {}",
                                               format_count(dataset.outputs(), "target"), outputs);
    throw Misfit(bad_input(fmt::format("{}: the data {}", site.file.string(), difference),
                           "name the same labels as the job does"),
                 "its labels are not as many as the model's outputs");
  }
  return loaded;
}

int counted_examples(const Job& job, const Dataset& dataset, const Examples& examples) {
  const LossSpec& loss = job.model.loss_settings;
  const bool has_classes = job.model.loss == "cross_entropy";
  const auto counts = [&](float target) {
    const int label = has_classes ? static_cast<int>(target) : target >= 0.5F ? 1 : 0;
    if (has_classes && label == loss.ignored) return false;
    return label < 0 || label >= std::ssize(loss.weights) || loss.weights[label] > 0;
  };
  const int64_t width = dataset.target_width;
  int counted = 0;
  for (int64_t example = 0; example < examples.count(); ++example) {
    const bool has_one =
        width == 0 ? counts(static_cast<float>(examples.labels[example]))
                   : std::ranges::any_of(std::span(examples.targets).subspan(example * width, width), counts);
    counted += has_one ? 1 : 0;
  }
  // Many tiles may be one patient's.
  return examples.scans.all.empty() ? counted
                                    : std::min(counted, static_cast<int>(examples.scans.all.size()));
}

int require_enough_examples(const Job& job, const SiteFile& site, const Dataset& dataset,
                            const Graph& graph) {
  const LocalWork work{job.local.batch, job.local.epochs, job.local.steps, graph.least_batch()};
  const int held = dataset.clients.size(0);
  const int counted = counted_examples(job, dataset, dataset.train);
  const int kept = held - held_count(job, held);
  const auto used =
      static_cast<int>(std::min<int64_t>(work.row_count(kept), work.epoch_rows(kept)) * counted / held);
  if (used >= site.allow.min_examples) return used;
  throw Misfit(
      bad_input(
          fmt::format("{}: an update would be made from {} of this site's {}, and allow.min_examples is {}",
                      site.file.string(), used, format_count(held, "example"), site.allow.min_examples),
          std::string(counted >= site.allow.min_examples
                          ? (kept < held ? "have the job lower evaluate.holdout, or raise local.steps"
                                         : "have the job raise local.steps or local.batch")
                      : counted < held ? "add data whose labels the job's loss counts"
                                       : "add data") +
              "; or lower allow.min_examples, though an update of few examples can give them away"),
      "an update would be made from fewer examples than its allow.min_examples");
}

void bind_site_terms(const SiteFile& site, const net::DataTerms& own, net::DataTerms& bound) {
  try {
    net::bind_terms(own, bound);
  } catch (const Misfit& misfit) {
    throw bad_input(fmt::format("{} does not fit the job: {}", site.file.string(), misfit.what()),
                    misfit.hint());
  }
}

}  // namespace covey
