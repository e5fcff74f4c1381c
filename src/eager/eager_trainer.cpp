#include "eager/eager_trainer.h"

#include <cmath>

#include "base/text.h"
#include "engine/example_labels.h"
#include "engine/row_order.h"
#include "engine/state_layout.h"
#include "federation/algorithm.h"
#include "model/instructions/examples.h"

namespace covey::eager {
namespace {

using nlohmann::json;
using workers::Task;

// Beside a reply's weights. The first has a row of what is `Tallied` for each batch, and then its number of
// examples.
constexpr const char* kTallies = "covey tallies";
constexpr const char* kOutputs = "covey outputs";
constexpr const char* kNextState = "covey state/";
constexpr const char* kMessage = "covey message/";

std::vector<std::string> names_of(const Clients& clients) {
  std::vector<std::string> names(clients.count());
  for (int client = 0; client < clients.count(); ++client) names[client] = clients.name(client);
  return names;
}

// Takes those whose names start so out of the reply.
StoredTensors take_part(StoredTensors& reply, const char* prefix) {
  StoredTensors part{reply.descriptor, with_prefix_removed(reply.tensors, prefix)};
  std::erase_if(reply.tensors, [&](const TensorInfo& tensor) { return tensor.name.starts_with(prefix); });
  return part;
}

// One for each batch.
std::vector<Metrics> take_tallies(StoredTensors& reply) {
  const StoredTensors part = take_part(reply, kTallies);
  std::vector<std::array<double, kTalliedCount + 1>> rows(part.tensors.at(0).shape.at(0));
  read_part(part, part.tensors[0], 0, std::as_writable_bytes(std::span(rows)));
  std::vector<Metrics> batches(rows.size());
  std::ranges::transform(rows, batches.begin(), [](const auto& row) {
    return Metrics{.loss_sum = row[kLossSum],
                   .correct = std::llround(row[kHits]),
                   .count = std::llround(row.back()),
                   .judged = std::llround(row[kJudged]),
                   .weight_surplus = row[kLossWeight] - row.back()};
  });
  return batches;
}

}  // namespace

EagerTrainer::EagerTrainer(const Job& job, const Dataset& dataset, const Clients& clients,
                           const Clients* held, Words command, const std::string& device,
                           std::optional<int> parallel)
    : job_(job),
      dataset_(dataset),
      clients_(clients),
      held_(held),
      rule_(client_rule_of(*make_algorithm(job))),
      work_{job.local.batch, job.local.epochs, job.local.steps},
      workers_(job, names_of(clients), std::move(command), device, parallel) {}

Module EagerTrainer::describe() {
  Module module;
  workers_.run({{.kind = Task::Kind::Weights}}, {}, [&](workers::Outcome& outcome) {
    const workers::Reply& reply = outcome.reply.value();
    const json said = json::parse(reply.structure);
    module = {load(reply.stored),   {said.at("statistics"), said.at("frozen"), said.at("aliases")},
              said.at("arrays"),    said.at("takes_integers"),
              said.at("outputs"),   said.at("least_batch"),
              said.at("precision"), said.at("adapter"),
              said.at("norms"),     said.at("classes"),
              said.at("width"),     said.at("gives_chances")};
  });
  work_.least_batch = module.least_batch;
  return module;
}

void EagerTrainer::share_data(std::vector<float> class_weights) {
  class_weights_ = std::move(class_weights);
  if (dataset_.train.count() > 0) train_.emplace(job_, dataset_, dataset_.train);
  if (dataset_.test.count() > 0) test_.emplace(job_, dataset_, dataset_.test);
}

void EagerTrainer::set_tensors(const std::vector<Parameter>& parameters,
                               const std::vector<TensorInfo>& own_state) {
  StateDescription description = describe_state(parameters, rule_);
  description.tensors.insert(description.tensors.end(), own_state.begin(), own_state.end());
  for (const Parameter& parameter : parameters) {
    if (parameter.is_personal) personal_.push_back(parameter.name);
  }
  own_ = OwnModels(parameters, rule_, job_.evaluate);
  own_.exist = own_.exist || !with_prefix_removed(own_state, std::string(kPersonal) + "/").empty();
  if (!description.tensors.empty())
    store_.emplace(std::move(description), client_count(),
                   [this](int client) { return client_name(client); });
}

void EagerTrainer::set_model(const ModelState& state, TensorRoles roles, int round) {
  model_.emplace(state.weights.entries(), std::move(roles), make_algorithm(job_)->traits().optimizer_states)
      .go_on_from(state, round);
  round_ = round;
}

json EagerTrainer::shared_details(const SharedExamples& examples) {
  const Tensors& state = model_.value().server_state();
  if (store_)
    initial_ = store(initial_client_state(store_->description().tensors, model_->fetch_weights(), state),
                     initial_file_.get());
  return {{"examples", examples.description()},
          {"class_weights", class_weights_},
          {"personal", personal_},
          {"shared", describe_stored(store(with_prefix_removed(state, kSharedPrefix), shared_file_.get()))}};
}

json EagerTrainer::state_of(int client) {
  if (!store_) return describe_stored({});
  const RecordId record = store_->record_of(client);
  return describe_stored(record == kNoRecord ? initial_.value() : store_->locate(record));
}

void EagerTrainer::keep_state(int client, const StoredTensors& state, ClientReport& report) {
  if (!store_ || !report.fault.empty()) return;
  const Tensors given = load(state);
  Tensors kept;
  for (const TensorInfo& tensor : store_->description().tensors)
    kept.add_copy(tensor.name, given, given.at(tensor.name));
  if (const TensorInfo* unsound = kept.first_not_finite())
    report.fault = "its state has a NaN or an infinity in " + in_quotes(unsound->name);
  if (report.fault.empty()) store_->write(store_->stage(client), kept);
}

void EagerTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  json details = shared_details(train_.value());
  details["optimizer"] = describe_optimizer(request);
  std::vector<Task> tasks;
  for (const ClientTask& task : request.tasks) {
    const std::span<const int32_t> examples = clients_.examples(task.client);
    details["batches"] = training_batches(job_, dataset_, work_, examples, task.key);
    details["state"] = state_of(task.client);
    details["rule"] = describe_rule(rule_, {static_cast<double>(details["batches"].size()), request.local.lr,
                                            static_cast<double>(examples.size())});
    if (job_.algorithm.has_client_hooks()) details["label_counts"] = label_counts(dataset_, examples);
    details["size"] = examples.size();
    tasks.push_back(workers_.task(Task::Kind::Train, task.client, request.round, details));
  }
  workers_.run(tasks, model_.value().stored(), [&](workers::Outcome& outcome) {
    StoredTensors& update = outcome.reply.value().stored;
    const std::vector<Metrics> steps = take_tallies(update);
    const StoredTensors state = take_part(update, kNextState);
    const auto message = std::make_shared<Tensors>(load(take_part(update, kMessage)));
    ClientReport report{.client = outcome.task.client,
                        .examples = clients_.size(outcome.task.client),
                        .train = {},
                        .fault = model_->find_fault(update),
                        .placement = outcome.placement,
                        .steps = std::ssize(steps)};
    for (const Metrics& step : steps) report.train += step;
    if (!message->entries().empty()) report.message = message;
    if (report.fault.empty() && message->first_not_finite() != nullptr)
      report.fault = "its message has a NaN or an infinity";
    keep_state(report.client, state, report);
    StoredUpdate stored(*model_, std::move(report), &update);
    take(stored);
    *message = {};
  });
  round_ = request.round;
}

json EagerTrainer::describe_piece(const ScoredSplit& split, const Piece& piece) {
  json described{{"batches", scored_batches(job_, dataset_, piece.examples)}};
  const int owner = split.owners().empty() ? ScoredSplit::kGlobal : split.owners()[piece.group];
  if (owner == ScoredSplit::kGlobal) return described;
  described["state"] = state_of(owner);
  if (job_.evaluate.finetune > 0) {
    described["tuning"] =
        training_batches(job_, dataset_, {work_.batch, job_.evaluate.finetune, 0, work_.least_batch},
                         clients_.examples(owner), finetuning_key(job_.seed, client_name(owner)));
  }
  return described;
}

void EagerTrainer::tally(std::span<const Piece> pieces, StoredTensors reply, const Examples& examples,
                         std::vector<Tallies>& tallies) const {
  const std::vector<Metrics> batches = take_tallies(reply);
  const Tensors outputs = load(take_part(reply, kOutputs));
  auto batch = batches.begin();
  for (size_t first = 0; const Piece& piece : pieces) {
    Tallies& own = tallies[piece.group];
    for (int64_t count = ceil_div(std::ssize(piece.examples), work_.batch); count > 0; --count)
      own.metrics += *batch++;
    if (outputs.entries().empty()) continue;
    const TensorInfo& rows = outputs.entries().front();
    const auto row = [&](size_t index, size_t count) {
      return outputs.floats(rows).subspan(index * rows.shape.at(1), count * rows.shape.at(1));
    };
    if (reads_outputs(scoring_.wanted))
      own.predictions.add(scoring_.wanted, scoring_.form, row(first, piece.examples.size()),
                          labels_of(examples, piece.examples));
    for (const int32_t example : piece.examples) {
      if (scoring_.take_outputs) scoring_.take_outputs(example, row(first, 1));
      ++first;
    }
  }
}

std::optional<Score> EagerTrainer::score(const ScoredSplit& split, const SharedExamples& shared,
                                         const Examples& examples) {
  // A client's own model is loaded once, and any other group may be cut anywhere between batches.
  std::vector<Piece> pieces;
  for (size_t group = 0; group < split.groups().size(); ++group) {
    for (ExampleGroup left = split.groups()[group]; !left.empty();
         left = left.subspan(pieces.back().examples.size()))
      pieces.push_back(
          {group, split.owners().empty() ? left.first(std::min<size_t>(left.size(), work_.batch)) : left});
  }
  json details = shared_details(shared);
  details["wants_outputs"] = reads_outputs(scoring_.wanted) || scoring_.take_outputs;
  if (job_.evaluate.finetune > 0)
    details["tuning"] = {{"examples", train_.value().description()},
                         {"optimizer", describe_optimizer({{}, job_.local})}};
  const auto shares = std::min<size_t>(pieces.size(), std::min(parallel(), workers_.client_count()));
  const auto share_of = [&](size_t share) {
    const size_t first = pieces.size() * share / shares;
    return std::span(pieces).subspan(first, pieces.size() * (share + 1) / shares - first);
  };
  std::vector<Task> tasks;
  for (size_t share = 0; share < shares; ++share) {
    details["pieces"] = json::array();
    for (const Piece& piece : share_of(share)) details["pieces"].push_back(describe_piece(split, piece));
    tasks.push_back(workers_.task(Task::Kind::Evaluate, static_cast<int>(share), round_, details));
  }
  std::vector<Tallies> tallies(split.groups().size());
  workers_.run(tasks, model_.value().stored(), [&](workers::Outcome& outcome) {
    tally(share_of(outcome.task.client), outcome.reply.value().stored, examples, tallies);
  });
  return split.score(scoring_.wanted, tallies);
}

Evaluation EagerTrainer::evaluate() {
  Evaluation scores;
  if (test_) scores.test = score(ScoredSplit::of_test(dataset_, clients_, own_), *test_, dataset_.test);
  if (held_ != nullptr)
    scores.validation = score(ScoredSplit::of_validation(*held_, own_), train_.value(), dataset_.train);
  return scores;
}

}  // namespace covey::eager
