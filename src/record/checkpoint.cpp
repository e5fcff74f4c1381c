#include "record/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "job/trainer_env.h"
#include "tensor/safetensors.h"

namespace covey {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestScore, metric, split, round, value, clients, test, since)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, sums, examples, is_list)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingRecord, round, since, last_counted, checkpoints,
                                   has_changed_weights, rounds_with_nan_loss)

namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "COVEYCKP";
constexpr const char* kFormat = "2";
constexpr const char* kFormatWithoutFrozen = "3";
constexpr const char* kWeightsPrefix = "weights/";

constexpr const char* kClientsGroup = "clients";
constexpr const char* kBestGroup = "best";
constexpr size_t kPreambleBytes = kMagic.size() + sizeof(uint64_t);

Tensors copy_of(const std::vector<TensorInfo>& group, std::string_view bytes) {
  Tensors copy;
  copy.reserve(group);
  for (const TensorInfo& tensor : group) {
    const std::span<std::byte> target = copy.add(tensor.name, tensor.type, tensor.shape);
    std::ranges::copy(std::as_bytes(std::span(bytes)).subspan(tensor.offset, target.size()), target.begin());
  }
  return copy;
}

Json state_of(const Score& score, int round) {
  Json state = {{"round", round},
                {"loss_sum", score.loss_sum},
                {"correct", score.correct},
                {"count", score.count},
                {"judged", score.judged}};
  if (score.weight_surplus != 0) state["weight_surplus"] = score.weight_surplus;
  if (score.is_from_program) state["reported"] = score.reported;
  if (!score.left_out.empty()) state["left_out"] = score.left_out;
  if (!score.values.empty()) state["values"] = score.values;
  if (!score.confusion.empty()) state["confusion"] = score.confusion;
  if (score.client_count > 0) state["clients"] = score.client_count;
  if (!score.worst.empty()) state["worst"] = score.worst;
  if (const std::optional<Spread>& spread = score.spread) {
    state["spread"] = {spread->clients,          spread->mean,   spread->deviation, spread->min,
                       spread->tenth_percentile, spread->median, spread->max};
  }
  return state;
}

Score read_score(const Json& state) {
  Score score{{state.at("loss_sum"), state.at("correct"), state.at("count"), state.at("judged")}};
  score.weight_surplus = state.value("weight_surplus", 0.0);
  score.is_from_program = state.contains("reported");
  if (score.is_from_program) state.at("reported").get_to(score.reported);
  if (state.contains("left_out")) state.at("left_out").get_to(score.left_out);
  score.values = state.value("values", score.values);
  score.confusion = state.value("confusion", score.confusion);
  score.client_count = state.value("clients", 0);
  score.worst = state.value("worst", score.worst);
  if (state.contains("spread")) {
    const Json& list = state.at("spread");
    score.spread = Spread{list.at(0), list.at(1), list.at(2), list.at(3), list.at(4), list.at(5), list.at(6)};
  }
  return score;
}

Json state_of(const RunSetup& setup, const RunProgress& progress) {
  Json state = {{"identity", setup.identity},
                {"settings", setup.settings},
                {"device", setup.device},
                {"parallel", setup.parallel},
                {"optimizer_start", setup.server.optimizer_start},
                {"round", progress.round},
                {"log_bytes", progress.log_bytes},
                {"seconds", progress.seconds},
                {"evaluation_seconds", progress.evaluation_seconds},
                {"round_times", progress.round_times.counts}};
  if (!setup.kernels.empty()) state["kernels"] = setup.kernels;
  if (!progress.drops.empty()) state["drops"] = progress.drops;
  if (progress.void_rounds > 0) state["void_rounds"] = progress.void_rounds;
  if (progress.test) state["test"] = state_of(*progress.test, progress.test_round);
  if (progress.validation) state["validation"] = state_of(*progress.validation, progress.test_round);
  if (progress.best) state["best"] = *progress.best;
  if (!setup.labels.empty()) state["labels"] = setup.labels;
  if (progress.epsilon && !setup.server.privacy) state["epsilon"] = *progress.epsilon;
  if (const std::optional<PrivateSetup>& privacy = setup.server.privacy) {
    state["privacy"] = {{"noise_multiplier", privacy->noise_multiplier},
                        {"key", privacy->key},
                        {"shares_cohort", setup.shares_cohort},
                        {"epsilon", progress.epsilon.value()}};
  }
  return state;
}

void read_state(const Json& state, RunSetup& setup, RunProgress& progress) {
  state.at("identity").get_to(setup.identity);
  state.at("settings").get_to(setup.settings);
  hide_env_values(setup.settings);
  if (state.contains("drops")) state.at("drops").get_to(progress.drops);
  progress.void_rounds = state.value("void_rounds", 0);
  state.at("device").get_to(setup.device);
  state.at("parallel").get_to(setup.parallel);
  setup.kernels = state.value("kernels", "");
  setup.server.optimizer_start = state.value("optimizer_start", 0);
  state.at("round").get_to(progress.round);
  state.at("log_bytes").get_to(progress.log_bytes);
  state.at("seconds").get_to(progress.seconds);
  progress.evaluation_seconds = state.value("evaluation_seconds", 0.0);
  state.at("round_times").get_to(progress.round_times.counts);
  if (state.contains("privacy")) {
    const Json& privacy = state.at("privacy");
    setup.server.privacy = PrivateSetup{privacy.at("noise_multiplier"), privacy.at("key").get<SecretKey>()};
    setup.shares_cohort = privacy.value("shares_cohort", false);
    progress.epsilon = privacy.at("epsilon").get<double>();
  }
  if (state.contains("epsilon")) progress.epsilon = state.at("epsilon").get<double>();
  if (state.contains("best")) progress.best = state.at("best").get<BestScore>();
  setup.labels = state.value("labels", "");
  for (const auto& [split, score] :
       {std::pair("test", &progress.test), {"validation", &progress.validation}}) {
    if (!state.contains(split)) continue;
    state.at(split).at("round").get_to(progress.test_round);
    *score = read_score(state.at(split));
  }
}

Json state_of(const SwarmNote& note) {
  return {{"term", note.term},
          {"line", note.line},
          {"earlier_checksum", note.earlier_checksum},
          {"train", state_of(Score{note.train}, 0)},
          {"dropped", note.dropped},
          {"buffers", note.buffers},
          {"metadata", note.metadata}};
}

SwarmNote read_note(const Json& state) {
  SwarmNote note;
  state.at("term").get_to(note.term);
  state.at("line").get_to(note.line);
  state.at("earlier_checksum").get_to(note.earlier_checksum);
  const Score train = read_score(state.at("train"));
  note.train = static_cast<const Metrics&>(train);
  state.at("dropped").get_to(note.dropped);
  state.at("buffers").get_to(note.buffers);
  state.at("metadata").get_to(note.metadata);
  return note;
}

// `tensors` have offsets from the start of the bytes.
Checkpoint read_head(std::string_view bytes, const std::string& origin, std::vector<TensorInfo>& tensors) {
  uint64_t sum = 0;
  if (bytes.size() < kPreambleBytes) throw DamagedCheckpoint(origin, "it is empty or cut short");
  if (!bytes.starts_with(kMagic)) throw DamagedCheckpoint(origin, "it does not start as a checkpoint does");
  std::memcpy(&sum, bytes.data() + kMagic.size(), sizeof sum);
  bytes.remove_prefix(kPreambleBytes);
  if (checksum_of(bytes) != sum) throw DamagedCheckpoint(origin, "its checksum does not match");

  TensorFileOutline file = outline_safetensors(bytes, origin);
  const bool omits_frozen = file.metadata["format"] == kFormatWithoutFrozen;
  if (file.metadata["format"] != kFormat && !omits_frozen) {
    throw bad_input(fmt::format("{} has format {}, and this version of Covey reads formats {} and {}", origin,
                                in_quotes(file.metadata["format"]), kFormat, kFormatWithoutFrozen),
                    "resume with the version of Covey that wrote it, or start a new run with its init set to "
                    "this run's model.safetensors");
  }
  Checkpoint checkpoint;
  checkpoint.omits_frozen = omits_frozen;
  try {
    const Json state = Json::parse(file.metadata["state"]);
    read_state(state, checkpoint.setup, checkpoint.progress);
    if (state.contains("swarm")) checkpoint.swarm = read_note(state.at("swarm"));
    if (state.contains("training")) checkpoint.model.record = state.at("training").get<TrainingRecord>();
  } catch (const Json::exception& problem) {
    throw DamagedCheckpoint(origin, "its state cannot be read: " + printable(problem.what()));
  }
  tensors = std::move(file.tensors);
  for (TensorInfo& tensor : tensors) tensor.offset += kPreambleBytes;
  return checkpoint;
}

}  // namespace

void RunProgress::add(const RoundRecord& record, int64_t line_bytes) {
  round = record.round;
  log_bytes += line_bytes;
  evaluation_seconds += record.evaluation_seconds;
  round_times.add(record.seconds);
  epsilon = record.epsilon;
  if (!record.why_void.empty()) ++void_rounds;
  for (const auto& [client, reason] : record.dropped) ++drops[client];
  note_scores(record.scores);
}

void RunProgress::note_scores(const Evaluation& scores) {
  if (!scores.deciding()) return;
  test = scores.test;
  validation = scores.validation;
  test_round = round;
}

bool RunProgress::watch(const std::string& metric) {
  const std::string split = validation ? "validation" : "test";
  const Score& score = (validation ? validation : test).value();
  // Only scores of the same clients compare, and those of more clients take precedence.
  if (best && (best->metric != metric ||
               (best->split == split ? score.client_count > best->clients : validation.has_value())))
    best.reset();
  if (best && (best->split != split || score.client_count < best->clients)) {
    log::warning(fmt::format(
        "the scores of round {} lack some clients, so they do not count for evaluate.best or patience",
        round));
    return false;
  }
  const std::map<std::string, double> numbers = score.numbers();
  if (!numbers.contains(metric)) {
    std::vector<std::string> names;
    names.reserve(numbers.size());
    for (const auto& entry : numbers) names.push_back(entry.first);
    throw bad_input(fmt::format("evaluate: the {} scores of round {} have no {}, only {}", split, round,
                                in_quotes(metric), first_few(names)),
                    "name one of those under evaluate.best, and go on with --resume");
  }
  const double value = numbers.at(metric);
  if (best && !(is_better_lower(metric) ? value < best->value : value > best->value)) {
    ++best->since;
    return false;
  }
  best = BestScore{metric, split, round, value, score.client_count};
  if (test) best->test = test->numbers();
  return true;
}

std::optional<Tensors> Checkpoint::take_out_frozen() {
  if (setup.frozen.empty()) return std::nullopt;
  omits_frozen = true;
  return std::exchange(model.weights, without(model.weights, setup.frozen));
}

Pieces encode_checkpoint(const Checkpoint& checkpoint) {
  std::vector<TensorGroup> groups{{kWeightsPrefix, &checkpoint.model.weights}};
  for (const auto& [name, state] : checkpoint.model.optimizer) groups.emplace_back(name + "/", &state);
  groups.emplace_back(std::string(kClientsGroup) + "/", &checkpoint.model.clients);
  groups.emplace_back(std::string(kBestGroup) + "/", &checkpoint.model.best);
  Json state = state_of(checkpoint.setup, checkpoint.progress);
  if (checkpoint.swarm) state["swarm"] = state_of(*checkpoint.swarm);
  if (checkpoint.model.record) state["training"] = *checkpoint.model.record;
  Pieces file = encode_safetensors(
      groups,
      {{"format", checkpoint.omits_frozen ? kFormatWithoutFrozen : kFormat}, {"state", json_text(state)}});
  std::vector<std::string_view> body = file.rest;
  body.insert(body.begin(), file.head);
  const uint64_t sum = checksum_of_all(body);
  file.head.insert(0, std::string(kMagic) + std::string(reinterpret_cast<const char*>(&sum), sizeof sum));
  return file;
}

Checkpoint decode_checkpoint(std::string_view bytes, const std::string& origin) {
  std::vector<TensorInfo> tensors;
  Checkpoint checkpoint = read_head(bytes, origin, tensors);
  ModelState& model = checkpoint.model;
  model.weights = copy_of(with_prefix_removed(tensors, kWeightsPrefix), bytes);
  for (const TensorInfo& tensor : tensors) {
    const std::string group = tensor.name.substr(0, tensor.name.find('/'));
    if (tensor.name.starts_with(kWeightsPrefix) || model.optimizer.contains(group)) continue;
    model.optimizer[group] = copy_of(with_prefix_removed(tensors, group + "/"), bytes);
  }
  if (auto group = model.optimizer.extract(kClientsGroup)) model.clients = std::move(group.mapped());
  if (auto group = model.optimizer.extract(kBestGroup)) model.best = std::move(group.mapped());
  return checkpoint;
}

Checkpoint outline_checkpoint(std::string_view bytes, const std::string& origin,
                              std::vector<TensorInfo>& weights) {
  Checkpoint checkpoint = read_head(bytes, origin, weights);
  const std::vector<TensorInfo> state = with_prefix_removed(weights, std::string(kServerStateGroup) + "/");
  weights = with_prefix_removed(weights, kWeightsPrefix);
  for (const TensorInfo& tensor : state) {
    if (is_for_clients(tensor.name)) weights.emplace_back(tensor).name.insert(0, kSentStatePrefix);
  }
  return checkpoint;
}

}  // namespace covey
