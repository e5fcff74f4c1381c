#include "federation/server.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "federation/aggregate/rules.h"

namespace covey {
namespace {

int64_t bytes_of(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const TensorInfo& tensor : tensors.entries()) bytes += tensor.byte_count();
  return bytes;
}

}  // namespace

Server::Server(const Job& job, Trainer& trainer, const ServerSetup& setup, int threads,
               std::unique_ptr<Algorithm> own)
    : job_(job),
      trainer_(trainer),
      optimizer_start_(setup.optimizer_start),
      algorithm_(make_algorithm(job, std::move(own))),
      pipeline_(*algorithm_) {
  ensure(job.privacy.has_value() == setup.privacy.has_value(), "a private run, and no other, has a key");
  const int population = trainer.client_count();
  const std::vector<ChangingTensor> tensors = trainer.model().changing_tensors();
  algorithm_->start({setup, population, cohort_size(job, population), threads, tensors, &trainer});
  for (const ChangingTensor& tensor : tensors)
    model_bytes_ += element_count(tensor.shape, tensor.element_bytes);
}

Traffic Server::traffic() const {
  if (job_.algorithm.name == kPooled) return {};
  int64_t down = model_bytes_;
  const bool sends_state = !job_.algorithm.is_own() || job_.algorithm.has_client_hooks();
  for (const TensorInfo& tensor : trainer_.model().server_state().entries())
    down += tensor.name.starts_with(kSharedPrefix) && sends_state ? tensor.byte_count() : 0;
  return {bytes_up_, down * std::ssize(request_.tasks)};
}

RoundRequest Server::request_for(int number) const {
  std::vector<int> cohort;
  algorithm_->select(number, cohort);
  RoundRequest request = request_of(job_, *algorithm_, number);
  for (const int client : cohort) request.tasks.push_back(client_task(job_, trainer_, number, client));
  return request;
}

const RoundRequest& Server::open_round(int number) {
  request_ = request_for(number);
  bytes_up_ = 0;
  if (ClientStore* store = trainer_.client_store()) store->abandon();
  algorithm_->open_round(round_.emplace(ServerRound{number, trainer_.model(), request_}));
  return request_;
}

ServerRule Server::rule() const {
  ServerRule rule;
  algorithm_->optimizer(round_.value().number - optimizer_start_, rule);
  return rule;
}

std::optional<Forecast> Server::forecast(bool with_next_round) const {
  if (!pipeline_.traits().allows_forecast) return std::nullopt;
  Forecast forecast{job_.server.weight_by_examples, rule()};
  if (with_next_round) forecast.next = request_for(round_.value().number + 1);
  return forecast;
}

std::vector<ClientReport> Server::take(Updates& updates) {
  ServerRound& round = round_.value();
  if (updates.masked_totals() != nullptr) return take_masked(updates);
  std::vector<ClientReport> reports = pipeline_.process(round.request, updates);
  for (int index = 0; index < std::ssize(reports); ++index) {
    if (reports[index].factor == 0) {
      round.dropped.push_back(reports[index]);
      continue;
    }
    if (ClientStore* store = trainer_.client_store()) store->accept(reports[index].client);
    bytes_up_ += reports[index].message ? bytes_of(*reports[index].message)
                                        : reports[index].bytes.value_or(model_bytes_);
    algorithm_->combine(Reply(pipeline_.traits(), round.request, reports[index], updates, index));
    round.counted.push_back(reports[index]);
    round.totals.factor += reports[index].factor;
    for (const auto& [name, value] : reports[index].addends) round.totals.addends[name] += value;
  }
  add_to_sums(updates, reports, pipeline_.traits().side_sums);
  return reports;
}

std::vector<ClientReport> Server::take_masked(const Updates& updates) {
  ServerRound& round = round_.value();
  round.totals = *updates.masked_totals();
  round.is_masked = true;
  for (const ClientReport& report : updates.reports())
    (report.fault.empty() ? round.counted : round.dropped).push_back(report);
  for (const ChangingTensor& tensor : trainer_.model().changing_tensors()) {
    bytes_up_ += element_count(tensor.shape, sizeof(uint32_t)) * std::ssize(round.counted) *
                 (1 + pipeline_.traits().side_sums);
  }
  return {updates.reports().begin(), updates.reports().end()};
}

bool Server::step() {
  const ServerRound& round = round_.value();
  const double total_factor = round.totals.factor;
  // A void round's steps may have been seen, and so are still accounted.
  const bool stands_still = !round.totals.why_void.empty() && !round.fixed_divisor;
  ServerUpdate update{round.fixed_divisor.value_or(stands_still ? 1 : total_factor)};
  if (update.divisor == 0) return false;
  algorithm_->server_step(round, update);
  epsilon_ = update.epsilon;
  if (stands_still) return true;
  // On any device, though only a GPU would already have stepped.
  const auto is_unscaled = [](const ClientReport& report) { return report.scale == 1; };
  ensure(!pipeline_.traits().allows_forecast ||
             (update.divisor == total_factor && !update.direction && update.scale == 1 &&
              std::ranges::all_of(round.counted, is_unscaled)),
         "an algorithm that allows a forecast keeps to it");
  ServerRule scaled = rule();
  scaled.direction_scale = update.scale;
  if (update.direction) {
    round.model.step_along(*update.direction, scaled, update.divisor);
  } else {
    round.model.step(scaled, update.divisor);
  }
  if (ClientStore* store = trainer_.client_store()) store->commit();
  return true;
}

ClientTask client_task(const Job& job, const Trainer& trainer, int round, int client) {
  // These draws may be public under privacy too: the clip bounds an update however it was made.
  return {client, derive(derive(seed_key(job.seed, "client"), round), trainer.client_name(client))};
}

RoundRequest request_for_one(const Job& job, const Trainer& trainer, int round, int client) {
  RoundRequest request = request_of(job, *make_algorithm(job), round);
  request.tasks = {client_task(job, trainer, round, client)};
  return request;
}

void warn_of_idle_trim(const Job& job, int population) {
  const int cohort = cohort_size(job, population);
  if (job.server.aggregate != "trimmed_mean" || trimmed_count(job.server.trim, cohort) > 0) return;
  log::warning(
      fmt::format("server.trim, {}, of a cohort of {} is less than one client, so nothing is trimmed",
                  job.server.trim, cohort));
}

int cohort_size(const Job& job, int population) {
  const int cohort = job.cohort.value_or(population);
  if (cohort > population) {
    throw bad_input(fmt::format("{}: cohort: {} is more than the number of clients, {}", job.cohort_origin,
                                cohort, population),
                    fmt::format("set cohort to at most {}, or to all", population));
  }
  return cohort;
}

}  // namespace covey
