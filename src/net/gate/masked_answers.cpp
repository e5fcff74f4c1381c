#include "net/gate/masked_answers.h"

#include "base/log.h"
#include "base/text.h"
#include "federation/algorithm.h"
#include "net/pki/digest.h"
#include "net/transport/metric_limits.h"

namespace covey::net {
namespace {

const char* step_name(const wire::MaskOrder& order) {
  if (order.has_opening()) return "keys";
  if (order.has_roster()) return "sealed shares";
  if (order.has_shares()) return "masked sizes";
  if (order.has_sizes()) return "masked words";
  return order.has_survivors() ? "signature" : "opened shares";
}

// Sites keep these on their disks, so they must never change.
std::string name_of_sum(const Task& task) {
  if (task.kind == Task::Kind::Statistics) return task.known.is_empty() ? "statistics" : "histograms";
  return fmt::format("{} {}", task.kind == Task::Kind::Train ? "round" : "evaluation", task.round);
}

// An adaptive clip's count takes its part of the job's noise multiplier.
bool has_noise_of(const Sharing& sharing, const wire::Opening& opening) {
  const auto is_level = [](double value) { return value >= 1e-15 && value <= 1e17; };
  const bool adapts = sharing.clip == 0;
  if (!is_level(opening.clip()) || !is_level(opening.noise()) ||
      (adapts ? !is_level(opening.count_noise())
              : opening.clip() != sharing.clip || opening.count_noise() != 0))
    return false;
  const double inverse =
      std::hypot(opening.clip() / opening.noise(), adapts ? 0.5 / opening.count_noise() : 0);
  return inverse * sharing.noise_multiplier <= 1 + 1e-9;
}

std::string digest_of(const Summands& known) {
  std::vector<std::string> parts;
  for (const auto& [name, list] : known.reals)
    parts.push_back(digest_of_all({name, bytes_of(std::span(list))}));
  for (const auto& [name, list] : known.counts)
    parts.push_back(digest_of_all({name, "", bytes_of(std::span(list))}));
  return digest_of_all({parts.begin(), parts.end()});
}

}  // namespace

MaskedAnswers::MaskedAnswers(Gate& gate, const AdmittedJob& job, Work work)
    : gate_(gate),
      admitted_(job),
      common_(job.common ? job.common() : AdmittedJob::Common{job.plan.run, job.id}),
      job_(job.job),
      work_(std::move(work)),
      lists_(gate.records(), common_.run) {
  const Sharing& sharing = job.plan.sharing;
  job_.server.weight_by_examples = sharing.weighs_by_examples;
  job_.server.screens = sharing.screens;
  if (sharing.is_private()) job_.privacy.emplace();
}

void MaskedAnswers::require_sound(const wire::Opening& opening, const Task& task) const {
  const Sharing& sharing = admitted_.plan.sharing;
  const std::set<std::string_view> sites(sharing.sites.begin(), sharing.sites.end());
  const bool has_none = opening.clip() == 0 && opening.noise() == 0 && opening.count_noise() == 0;
  if (std::ranges::all_of(opening.cohort(), [&](const std::string& name) { return sites.contains(name); }) &&
      (job_.privacy && task.kind == Task::Kind::Train ? has_noise_of(sharing, opening) : has_none))
    return;
  throw Misfit(bad_input("the round's cohort or noise is not that of the job",
                         "an honest server never asks that: do not trust this one"),
               "it was asked for a cohort or a noise that is not the job's");
}

void MaskedAnswers::hold_update(const Task& task, const StoredTensors& model, const wire::Opening& opening,
                                Answer result) {
  RoundRequest request = request_of(job_, *make_algorithm(job_), task.round);
  request.update_clip = opening.clip();
  request.update_noise = opening.noise();
  request.count_noise = opening.count_noise();
  ClientReport& report = result.report;
  report.train = within_limits(in_terms_of_job(report.train, admitted_.plan.outputs == 0));
  const std::string fault =
      update_.contribution.assign({job_,
                                   request,
                                   {model.descriptor, without_sent_state(model.tensors)},
                                   {opening.tensors().begin(), opening.tensors().end()},
                                   {opening.statistics().begin(), opening.statistics().end()}},
                                  report, &result.stored);
  if (fault != report.fault)
    log::warning(fmt::format("{}: this site's answer is dropped: {}", task.describe(), fault));
  // Under privacy for each client a faulty update counts as zero, and nothing shows that it did.
  update_.open = {.report = {.examples = job_.example_privacy ? report.examples : 0,
                             .train = {},
                             .fault = job_.privacy ? "" : fault,
                             .remedy = fault == report.fault ? report.remedy
                                       : job_.trainer        ? kSiteLogHint
                                                             : "",
                             .placement = report.placement,
                             .weight = report.weight},
                  .has_finished = result.has_finished};
}

void MaskedAnswers::hold_scores(const Answer& result) {
  other_.open = {.report = {.train = {}, .fault = result.report.fault, .remedy = result.report.remedy}};
  other_.scores.Clear();
  if (!result.report.fault.empty()) return;
  Summands summands;
  for (const bool is_of_validation : {false, true}) {
    Tallies tallies = is_of_validation ? result.validation : Tallies{result.report.train, result.predictions};
    tallies.metrics = within_limits(in_terms_of_job(tallies.metrics, admitted_.plan.outputs == 0));
    put_tallies(is_of_validation ? "validation/" : "test/", tallies, job_.evaluate, summands);
    ScoreSheet sheet(job_.evaluate);
    sheet.add(tallies);
    const std::optional<Score> score = sheet.score();
    if (!score || !gate_.policy().tells_own_scores || job_.privacy) continue;
    for (const auto& [metric, value] : score->numbers()) {
      wire::OwnScore& own = *other_.scores.add_scores();
      own.set_is_of_validation(is_of_validation);
      own.set_metric(metric);
      own.set_value(value);
    }
  }
  other_.contribution.assign(std::move(summands));
}

Answer MaskedAnswers::open_sum(const Task& task, const StoredTensors& model, const wire::Opening& opening) {
  masker_.reset();
  require_sound(opening, task);
  const bool trains = task.kind == Task::Kind::Train;
  const std::string sum = name_of_sum(task);
  const std::string start =
      digest_of_all({common_.run, common_.digest, sum, sha256(model), digest_of(task.known)});
  wire::Opening terms = opening;
  terms.clear_cohort();
  const std::string key =
      digest_of_all({start, terms.SerializeAsString(), std::to_string(task.standing.last_counted)});
  // An evaluation undoes the state of an update that was dropped, which therefore cannot serve again.
  if (task.kind == Task::Kind::Evaluate && task.standing.last_counted < task.round) update_.key.clear();
  Held& held = trains ? update_ : other_;
  if (held.key != key) {
    held.key.clear();
    Answer result = work_(task, model);
    if (task.kind == Task::Kind::Statistics) {
      // A site that adds nothing would only seem to hide the others.
      other_ = {
          .open = {.report = {.train = {}, .fault = result.statistics.is_empty() ? "has no statistics" : ""}},
          .findings = result.findings};
      other_.contribution.assign(result.statistics);
    } else {
      trains ? hold_update(task, model, opening, std::move(result)) : hold_scores(result);
    }
    held.key = key;
  }
  Answer answer = held.open;
  if (!answer.report.fault.empty()) return answer;
  sums_update_ = trains;
  wire::MaskReply reply;
  masker_
      .emplace(Masker::Setup{gate_,
                             lists_,
                             directory_,
                             held.contribution,
                             job_.server,
                             sum,
                             digest_of_all({start, std::to_string(task.serial), task.masking}),
                             {opening.cohort().begin(), opening.cohort().end()},
                             trains ? task.standing.last_counted : 0,
                             trains && job_.privacy})
      .advertise(reply);
  answer.masking = reply.SerializeAsString();
  return answer;
}

Answer MaskedAnswers::follow(const wire::MaskOrder& order, Json& facts) {
  Answer answer;
  wire::MaskReply reply;
  reply.set_is_lost(true);
  if (masker_ && masker_->expects(order)) reply = masker_->follow(order, words_file_, answer.stored);
  if (sums_update_ && !answer.stored.tensors.empty()) gate_.note_masked_round();
  if (!reply.signature().empty()) facts["survivors"] = masker_.value().survivor_names();
  // Only now is it known that the others were given the same model, or the same sums.
  if (!reply.signature().empty() && !sums_update_) {
    reply.MergeFrom(other_.scores);
    answer.findings = other_.findings;
    if (reply.scores_size() > 0) facts["what"] = "signature and own scores";
  }
  if (!reply.suspicion().empty()) {
    facts["suspicion"] = reply.suspicion();
    log::warning(
        fmt::format("this site is past the job's limits, and tells the server: it {}", reply.suspicion()));
  }
  if (reply.is_lost()) facts["what"] = "nothing";
  answer.masking = reply.SerializeAsString();
  return answer;
}

Answer MaskedAnswers::answer(const Task& task, const StoredTensors& model, Json& facts) {
  wire::MaskOrder order;
  const bool is_whole =
      order.ParseFromString(task.masking) && order.has_opening() != (task.kind == Task::Kind::Mask);
  facts["what"] = step_name(order);
  if (order.opening().noise() > 0)
    facts["noise_multiplier"] = order.opening().noise() / order.opening().clip();
  if (is_whole && order.has_opening()) return open_sum(task, model, order.opening());
  try {
    if (!is_whole) throw bad_input("the order is malformed", "check that both sides run a released Covey");
    return follow(order, facts);
  } catch (const Error& error) {
    if (error.exit_status() != kExitBadInput) throw;
    log::warning(fmt::format("refused {}: {}; {}", task.describe(), error.what(), error.hint()));
    gate_.note_refusal(admitted_.id, error.what());
    facts["what"] = "refusal";
    // Its words may name this machine's files.
    const bool is_of_records = std::string_view(error.what()).starts_with(gate_.records().string() + "/");
    return {.report = {.train = {},
                       .fault = is_of_records ? "cannot use its records"
                                              : std::string("refused to mask: ") + error.what(),
                       .remedy = kSiteLogHint}};
  }
}

}  // namespace covey::net
