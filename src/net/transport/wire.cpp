#include "net/transport/wire.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "net/transport/metric_limits.h"

namespace covey::net {
namespace {

constexpr int kMostAxes = 64;
constexpr int kMostDevices = 64;
constexpr size_t kLongestWord = 200;

using WireDevices = google::protobuf::RepeatedPtrField<wire::Device>;

template <class Repeated>
auto as_vector(const Repeated& items) {
  return std::vector(items.begin(), items.end());
}

void to_wire(const std::vector<DeviceUsage>& devices, WireDevices& out) {
  for (const DeviceUsage& device : devices) {
    wire::Device& entry = *out.Add();
    entry.set_kind(device.kind);
    entry.set_name(printable(device.name));
    entry.set_uuid(device.uuid.value_or(""));
  }
}

std::vector<DeviceUsage> from_wire(const WireDevices& devices) {
  require_sound(devices.size() <= kMostDevices, "too many devices");
  std::vector<DeviceUsage> result;
  for (const wire::Device& device : devices) {
    result.push_back(
        {foreign_text(device.kind(), kLongestWord), foreign_text(device.name(), kLongestWord),
         device.uuid().empty() ? std::nullopt : std::optional(foreign_text(device.uuid(), kLongestWord))});
  }
  return result;
}

static_assert(static_cast<int>(Omission::NotFinite) == wire::Metrics::NOT_FINITE &&
              static_cast<int>(Omission::NotANumber) == wire::Metrics::NOT_A_NUMBER &&
              static_cast<int>(Omission::TooLarge) == wire::Metrics::TOO_LARGE);

void to_wire(const Metrics& metrics, wire::Metrics& out) {
  out.set_count(metrics.count);
  out.set_loss_sum(metrics.loss_sum);
  out.set_correct(metrics.correct);
  out.set_judged(metrics.judged);
  out.set_weight_surplus(metrics.weight_surplus);
  out.set_is_from_program(metrics.is_from_program);
  const Metrics sent = within_limits(metrics);
  for (const auto& [name, omission] : sent.left_out) {
    (*out.mutable_left_out())[name] = static_cast<wire::Metrics::Omission>(omission);
  }
  for (const auto& [name, tally] : sent.reported) {
    wire::Tally& entry = metrics.count > 0 ? *out.add_reported() : *out.add_uncounted();
    entry.set_name(name);
    entry.mutable_sums()->Assign(tally.sums.begin(), tally.sums.end());
    entry.set_is_list(tally.is_list);
  }
}

Metrics from_wire(const wire::Metrics& metrics) {
  const auto is_count = [](int64_t value) { return value >= 0 && value <= kMostExamples; };
  const auto is_bounded = [](double sum) { return std::abs(sum) < kLargestTally; };
  require_sound(is_count(metrics.count()) && is_count(metrics.judged()) && metrics.correct() >= 0 &&
                    metrics.correct() <= metrics.judged(),
                "a count out of range");
  require_sound(is_bounded(metrics.loss_sum()) && is_bounded(metrics.weight_surplus()),
                "a loss that is not finite");
  require_sound(metrics.reported_size() <= (metrics.count() > 0 ? kMostMetrics : 0), "too many metrics");
  const auto& tallies = metrics.count() > 0 ? metrics.reported() : metrics.uncounted();
  require_sound(tallies.size() <= kMostMetrics && metrics.left_out_size() <= kMostMetrics,
                "too many metrics");
  Metrics result{metrics.loss_sum(), metrics.correct(), metrics.count(), metrics.judged(),
                 metrics.is_from_program()};
  result.weight_surplus = metrics.weight_surplus();
  int values = 0;
  for (const wire::Tally& tally : tallies) {
    values += tally.sums_size();
    require_sound(tally.name().size() <= kLongestMetricName && values <= kMostMetricValues &&
                      (tally.is_list() || tally.sums_size() == 1) &&
                      std::all_of(tally.sums().begin(), tally.sums().end(), is_bounded),
                  "a metric that is too long, or not finite");
    result.reported[tally.name()] = {as_vector(tally.sums()),
                                     std::max(1.0, static_cast<double>(metrics.count())), tally.is_list()};
  }
  for (const auto& [name, omission] : metrics.left_out()) {
    result.left_out[foreign_text(name, kLongestMetricName)] =
        wire::Metrics::Omission_IsValid(omission) ? static_cast<Omission>(omission) : Omission::NotANumber;
  }
  return result;
}

void to_wire(Predictions predictions, wire::Predictions& out) {
  predictions.coarsen();
  out.set_kind(static_cast<wire::Predictions::Kind>(predictions.kind));
  out.set_width(predictions.width);
  out.set_top5_hits(predictions.top5_hits);
  for (const auto& [label, counts] : predictions.classes) {
    for (const int64_t number : {int64_t{label}, counts.labels, counts.predicted, counts.hits})
      out.add_classes(number);
  }
  for (const auto& [cell, count] : predictions.confusion) {
    for (const int64_t number : {int64_t{cell.first}, int64_t{cell.second}, count}) out.add_confusion(number);
  }
  for (const std::vector<ScoreBin>& bins : predictions.ranks) {
    wire::Predictions::Histogram& histogram = *out.add_ranks();
    for (const ScoreBin& bin : bins) {
      histogram.add_log_odds(bin.log_odds);
      histogram.add_positives(bin.positives);
      histogram.add_negatives(bin.negatives);
    }
  }
  for (const ErrorSums& sums : predictions.errors) {
    for (const double number : {sums.count, sums.mean, sums.scatter, sums.absolute, sums.squared})
      out.add_errors(number);
  }
}

Predictions from_wire(const wire::Predictions& sent) {
  const auto are_counts = [](const auto& numbers) {
    return std::all_of(numbers.begin(), numbers.end(),
                       [](int64_t value) { return value >= 0 && value <= kMostExamples; });
  };
  const auto are_bounded = [](const auto& numbers) {
    return std::all_of(numbers.begin(), numbers.end(), [](double value) { return std::abs(value) < 1e100; });
  };
  require_sound(wire::Predictions::Kind_IsValid(sent.kind()) && sent.width() >= 0 &&
                    sent.width() <= kMostClasses && are_counts(sent.classes()) &&
                    are_counts(sent.confusion()) && are_counts(std::array{sent.top5_hits()}) &&
                    are_bounded(sent.errors()) && sent.classes_size() % 4 == 0 &&
                    sent.confusion_size() % 3 == 0 && sent.errors_size() % 5 == 0,
                "predictions out of range");
  Predictions result{.kind = static_cast<OutputForm::Kind>(sent.kind()),
                     .width = sent.width(),
                     .top5_hits = sent.top5_hits()};
  const auto class_of = [&](int64_t label) {
    require_sound(label < int64_t{2} * sent.width(), "a class out of range");
    return static_cast<int>(label);
  };
  for (int at = 0; at < sent.classes_size(); at += 4)
    result.classes[class_of(sent.classes(at))] = {sent.classes(at + 1), sent.classes(at + 2),
                                                  sent.classes(at + 3)};
  for (int at = 0; at < sent.confusion_size(); at += 3)
    result.confusion[{class_of(sent.confusion(at)), class_of(sent.confusion(at + 1))}] =
        sent.confusion(at + 2);
  for (const wire::Predictions::Histogram& histogram : sent.ranks()) {
    require_sound(histogram.positives_size() == histogram.log_odds_size() &&
                      histogram.negatives_size() == histogram.log_odds_size() &&
                      are_bounded(histogram.log_odds()),
                  "a histogram that is not whole");
    std::vector<ScoreBin>& bins = result.ranks.emplace_back();
    for (int at = 0; at < histogram.log_odds_size(); ++at)
      bins.push_back({histogram.log_odds(at), histogram.positives(at), histogram.negatives(at)});
  }
  for (int at = 0; at < sent.errors_size(); at += 5)
    result.errors.push_back({sent.errors(at), sent.errors(at + 1), sent.errors(at + 2), sent.errors(at + 3),
                             sent.errors(at + 4)});
  return result;
}

void to_wire(const Placement& placement, wire::Placement& out) {
  out.mutable_gpus()->Assign(placement.gpus.begin(), placement.gpus.end());
  if (placement.used_gpu) out.set_used_gpu(*placement.used_gpu);
  if (placement.peak_memory_bytes) out.set_peak_memory_bytes(*placement.peak_memory_bytes);
  out.set_seconds(placement.seconds);
  out.set_attempts(placement.attempts);
}

Placement from_wire(const wire::Placement& placement) {
  require_sound(placement.gpus_size() <= kMostDevices && placement.seconds() >= 0 &&
                    placement.seconds() < 1e9 && placement.peak_memory_bytes() >= 0,
                "a placement out of range");
  Placement result{.seconds = placement.seconds(), .attempts = std::max(1, placement.attempts())};
  for (const std::string& gpu : placement.gpus()) result.gpus.push_back(foreign_text(gpu, kLongestWord));
  if (placement.has_used_gpu()) result.used_gpu = placement.used_gpu();
  if (placement.has_peak_memory_bytes()) result.peak_memory_bytes = placement.peak_memory_bytes();
  return result;
}

using WireSummands = google::protobuf::RepeatedPtrField<wire::Summand>;

void to_wire(const Summands& summands, WireSummands& out) {
  for (const auto& [name, list] : summands.reals) {
    out.Add()->set_name(name);
    out.rbegin()->mutable_reals()->Assign(list.begin(), list.end());
  }
  for (const auto& [name, list] : summands.counts) {
    out.Add()->set_name(name);
    out.rbegin()->mutable_counts()->Assign(list.begin(), list.end());
  }
}

Summands from_wire(const WireSummands& lists) {
  Summands summands;
  for (const wire::Summand& list : lists) {
    require_sound(std::ranges::all_of(list.reals(), [](double value) { return std::abs(value) < 1e100; }),
                  "a statistic that is not finite");
    if (!list.reals().empty()) summands.reals[list.name()] = as_vector(list.reals());
    if (!list.counts().empty()) summands.counts[list.name()] = as_vector(list.counts());
  }
  return summands;
}

}  // namespace

void require_sound(bool holds, const char* what) {
  if (holds) return;
  throw Refusal(Code::INVALID_ARGUMENT, fmt::format("a message has {}", what),
                "check that both sides run a released Covey");
}

std::string foreign_text(std::string_view text, size_t most_bytes) {
  return printable(text.substr(0, most_bytes));
}

void to_wire(const std::vector<TensorInfo>& tensors, WireTensors& out) {
  for (const TensorInfo& tensor : tensors) {
    wire::Tensor& entry = *out.Add();
    entry.set_name(tensor.name);
    entry.set_dtype(to_string(tensor.type));
    entry.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  }
}

std::vector<TensorInfo> from_wire(const WireTensors& tensors) {
  std::vector<TensorInfo> result;
  std::set<std::string_view> names{"__metadata__"};
  for (const wire::Tensor& tensor : tensors) {
    const std::optional<ElementType> type = number_type_named(tensor.dtype());
    require_sound(type.has_value(), "a tensor of an unknown type");
    require_sound(names.insert(tensor.name()).second, "a tensor's name twice");
    require_sound(
        tensor.shape_size() <= kMostAxes &&
            std::all_of(tensor.shape().begin(), tensor.shape().end(), [](int64_t size) { return size >= 0; }),
        "a tensor with an impossible shape");
    result.push_back({tensor.name(), *type, as_vector(tensor.shape())});
  }
  return packed(std::move(result));
}

wire::Plan to_wire(const Plan& plan) {
  wire::Plan out;
  out.set_run(plan.run);
  out.set_digest(plan.digest);
  out.set_settings(plan.settings);
  out.set_index(plan.membership.index);
  out.set_clients(plan.membership.clients);
  out.set_outputs(plan.outputs);
  out.set_has_graph(plan.has_graph);
  out.set_has_init(plan.has_init);
  out.set_heartbeat_seconds(plan.heartbeat_seconds);
  out.set_states_evaluation(plan.states_evaluation);
  out.set_server(plan.server);
  wire::Sharing& sharing = *out.mutable_sharing();
  sharing.set_is_masked(plan.sharing.is_masked);
  sharing.set_why_clear(plan.sharing.why_clear);
  sharing.mutable_sites()->Assign(plan.sharing.sites.begin(), plan.sharing.sites.end());
  sharing.set_weighs_by_examples(plan.sharing.weighs_by_examples);
  sharing.set_screens(plan.sharing.screens);
  sharing.set_noise_multiplier(plan.sharing.noise_multiplier);
  sharing.set_clip(plan.sharing.clip);
  sharing.set_is_only_statistics(plan.sharing.is_only_statistics);
  return out;
}

Plan from_wire(const wire::Plan& plan) {
  // It becomes part of a folder's name.
  require_sound(!plan.run().empty() && plan.run().size() <= 32 &&
                    plan.run().find_first_not_of("0123456789abcdef") == std::string::npos,
                "a run's id that is not in hex");
  require_sound(plan.clients() <= kMostClients && plan.index() >= 0 && plan.index() < plan.clients(),
                "a site's index out of range");
  require_sound(plan.heartbeat_seconds() >= 0.01 && plan.heartbeat_seconds() <= 3600,
                "a heartbeat out of range");
  const wire::Sharing& sharing = plan.sharing();
  return {plan.run(),
          plan.digest(),
          plan.settings(),
          {"", plan.index(), plan.clients()},
          plan.outputs(),
          plan.has_graph(),
          plan.has_init(),
          plan.heartbeat_seconds(),
          plan.states_evaluation(),
          plan.server(),
          {sharing.is_masked(), foreign_text(sharing.why_clear()), as_vector(sharing.sites()),
           sharing.weighs_by_examples(), sharing.screens(), sharing.noise_multiplier(), sharing.clip(),
           sharing.is_only_statistics()}};
}

static_assert(static_cast<int>(Task::Kind::Weights) == wire::Task::WEIGHTS &&
              static_cast<int>(Task::Kind::Train) == wire::Task::TRAIN &&
              static_cast<int>(Task::Kind::Evaluate) == wire::Task::EVALUATE &&
              static_cast<int>(Task::Kind::Finish) == wire::Task::FINISH &&
              static_cast<int>(Task::Kind::Mask) == wire::Task::MASK &&
              static_cast<int>(Task::Kind::Statistics) == wire::Task::STATISTICS);

wire::Task to_wire(const Task& task) {
  wire::Task out;
  out.set_kind(static_cast<wire::Task::Kind>(task.kind));
  out.set_round(task.round);
  out.set_model_checksum(task.model_checksum);
  out.set_id(task.id);
  out.set_chunk_bytes(task.chunk_bytes);
  out.set_last_drop(task.last_drop);
  out.mutable_metadata()->insert(task.metadata.begin(), task.metadata.end());
  out.set_last_counted(task.standing.last_counted);
  out.mutable_checkpoints()->Assign(task.standing.checkpoints.begin(), task.standing.checkpoints.end());
  out.mutable_frozen()->Assign(task.frozen.begin(), task.frozen.end());
  out.set_masking(task.masking);
  out.set_serial(task.serial);
  to_wire(task.known, *out.mutable_known());
  out.set_upload(task.upload);
  out.set_uploaded(task.uploaded);
  if (task.encoding.is_plain()) return out;
  wire::Encoding& encoding = *out.mutable_encoding();
  encoding.mutable_compressed()->Assign(task.encoding.compressed.begin(), task.encoding.compressed.end());
  encoding.mutable_whole()->Assign(task.encoding.whole.begin(), task.encoding.whole.end());
  encoding.set_bits(task.encoding.compression.bits);
  encoding.set_top(task.encoding.compression.top);
  return out;
}

Task from_wire(const wire::Task& task) {
  require_sound(wire::Task::Kind_IsValid(task.kind()), "a task of an unknown kind");
  require_sound(task.round() >= (task.kind() == wire::Task::TRAIN ? 1 : 0), "a round out of range");
  const wire::Encoding& encoding = task.encoding();
  require_sound(
      encoding.compressed().empty() || (encoding.bits() == 8) != (encoding.top() > 0 && encoding.top() <= 1),
      "an unknown compression");
  return {static_cast<Task::Kind>(task.kind()),
          task.round(),
          task.model_checksum(),
          task.id(),
          std::clamp(task.chunk_bytes(), kSmallestChunk, kLargestChunk),
          foreign_text(task.last_drop()),
          {task.metadata().begin(), task.metadata().end()},
          {task.has_last_counted() ? task.last_counted() : Standing().last_counted,
           as_vector(task.checkpoints())},
          {task.frozen().begin(), task.frozen().end()},
          task.masking(),
          task.serial(),
          from_wire(task.known()),
          task.upload(),
          std::max<int64_t>(task.uploaded(), 0),
          {as_vector(encoding.compressed()), as_vector(encoding.whole()), {encoding.bits(), encoding.top()}}};
}

wire::Readiness to_wire(const SiteFacts& facts) {
  wire::Readiness out;
  to_wire(facts.devices, *out.mutable_devices());
  out.set_evaluates(facts.evaluates);
  out.mutable_columns()->Assign(facts.terms.columns.begin(), facts.terms.columns.end());
  out.mutable_labels()->Assign(facts.terms.labels.begin(), facts.terms.labels.end());
  out.set_input_type(facts.terms.input_type);
  out.set_knows_later_tasks(facts.knows_later_tasks);
  return out;
}

SiteFacts from_wire(const wire::Readiness& ready) {
  return {
      from_wire(ready.devices()),
      ready.evaluates(),
      {as_vector(ready.columns()), as_vector(ready.labels()), foreign_text(ready.input_type(), kLongestWord)},
      ready.knows_later_tasks()};
}

wire::Result to_wire(const Answer& answer) {
  wire::Result out;
  const ClientReport& report = answer.report;
  out.set_fault(printable(report.fault));
  out.set_has_diverged(!report.fault.empty() && report.remedy.empty());
  if (report.placement) to_wire(*report.placement, *out.mutable_placement());
  if (!report.fault.empty()) return out;
  out.set_masking(answer.masking);
  to_wire(answer.statistics, *out.mutable_statistics());
  for (const Finding& finding : answer.findings) {
    wire::Finding& entry = *out.add_findings();
    entry.set_text(printable(finding.text));
    entry.set_is_grave(finding.is_grave);
  }
  out.set_examples(report.examples);
  out.set_steps(report.steps);
  to_wire(report.train, *out.mutable_metrics());
  to_wire(answer.stored.tensors, *out.mutable_tensors());
  out.set_is_difference(answer.stored.is_difference);
  out.mutable_buffers()->Assign(answer.buffers.begin(), answer.buffers.end());
  out.set_structure(answer.structure);
  if (answer.predictions.width > 0) to_wire(answer.predictions, *out.mutable_predictions());
  if (answer.validation.metrics.is_empty()) return out;
  to_wire(answer.validation.metrics, *out.mutable_validation());
  to_wire(answer.validation.predictions, *out.mutable_validation_predictions());
  return out;
}

Answer from_wire(const wire::Result& result) {
  require_sound(result.examples() >= 0 && result.examples() <= kMostExamples,
                "a count of examples out of range");
  require_sound(result.steps() >= 0, "a count of steps out of range");
  Answer answer{{.examples = result.examples(),
                 .train = from_wire(result.metrics()),
                 .fault = foreign_text(result.fault()),
                 .steps = result.steps()},
                {-1, from_wire(result.tensors()), result.is_difference()},
                nullptr,
                as_vector(result.buffers()),
                result.structure()};
  if (!result.fault().empty() && !result.has_diverged()) answer.report.remedy = kSiteLogHint;
  answer.masking = result.masking();
  answer.statistics = from_wire(result.statistics());
  require_sound(result.findings_size() <= kMostFindings, "too many findings");
  for (const wire::Finding& finding : result.findings())
    answer.findings.push_back({foreign_text(finding.text(), 2 * kLongestWord), finding.is_grave()});
  answer.predictions = from_wire(result.predictions());
  answer.validation = {from_wire(result.validation()), from_wire(result.validation_predictions())};
  if (result.has_placement()) answer.report.placement = from_wire(result.placement());
  return answer;
}

wire::Overview to_wire(const Overview& overview) {
  wire::Overview out;
  out.set_job(printable(overview.job));
  out.set_state(overview.state);
  out.set_round(overview.round);
  out.set_rounds(overview.rounds);
  if (overview.statistics) out.set_statistics(*overview.statistics);
  for (const SiteOverview& site : overview.sites) {
    wire::SiteOverview& entry = *out.add_sites();
    entry.set_name(site.name);
    entry.set_state(site.state);
    entry.set_last_round(site.last_round);
    to_wire(site.devices, *entry.mutable_devices());
    if (site.used_gpu) entry.set_used_gpu(*site.used_gpu);
    entry.set_problem(site.problem);
  }
  return out;
}

Overview from_wire(const wire::Overview& overview) {
  Overview result{foreign_text(overview.job()), foreign_text(overview.state()), overview.round(),
                  overview.rounds()};
  if (overview.has_statistics()) result.statistics = overview.statistics();
  for (const wire::SiteOverview& site : overview.sites()) {
    result.sites.push_back(
        {foreign_text(site.name()), foreign_text(site.state()), site.last_round(), from_wire(site.devices()),
         site.has_used_gpu() ? std::optional(site.used_gpu()) : std::nullopt, foreign_text(site.problem())});
  }
  return result;
}

}  // namespace covey::net
