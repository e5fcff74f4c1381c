#include "app/trained_model.h"

#include "base/log.h"
#include "base/text.h"
#include "record/checkpoint_store.h"

namespace covey {
namespace {

Tensors with_own_tensors(Tensors weights, const ModelChoice& choice, Checkpoint& checkpoint) {
  const std::string& name = choice.client.value();
  const auto no_own_models = [&] {
    return bad_input(fmt::format("--client: {} has no client's own model", choice.run.string()),
                     checkpoint.setup.device == "sites"
                         ? "if the sites have any, each is in its site's folder, as personal.safetensors"
                         : "leave --client off, for the global model");
  };
  if (checkpoint.model.clients.entries().empty()) throw no_own_models();
  ClientStore store = ClientStore::of_run(RunFiles(choice.run).client_states(), checkpoint.model.clients);
  const StateDescription& kept = store.description();
  if (with_prefix_removed(kept.tensors, std::string(kPersonal) + "/").empty()) throw no_own_models();
  std::vector<std::string> names;
  for (int client = 0; client < store.client_count(); ++client) {
    if (names.emplace_back(store.client_name(client)) != name) continue;
    const RecordId record = choice.is_best ? store.best_record_of(client) : store.record_of(client);
    if (record != kNoRecord) return own_model(std::move(weights), store.read(record), kept.aliases);
    log::warning(fmt::format("the client {} had not yet trained, so its own tensors are as they started",
                             in_quotes(name)));
    const Tensors state =
        initial_client_state(kept.tensors, weights, checkpoint.model.optimizer[kServerStateGroup]);
    return own_model(std::move(weights), state, kept.aliases);
  }
  throw bad_input(fmt::format("--client: {} has no client {}", choice.run.string(), in_quotes(name)),
                  "name one of " + first_few(names));
}

// `keys` are a run's own job, flattened.
bool has_personal_layers(const std::map<std::string, std::string>& keys) {
  const std::string algorithm = keys.contains("algorithm.name") ? keys.at("algorithm.name") : "";
  return algorithm == kAlone || (keys.contains("personal") && algorithm != kPooled);
}

}  // namespace

TrainedModel read_trained_model(const ModelChoice& choice) {
  const RunFiles files(choice.run);
  std::optional<Checkpoint> checkpoint =
      files.has_checkpoint() ? CheckpointStore(files).load() : std::nullopt;
  if (!checkpoint || !std::filesystem::exists(files.model()))
    throw bad_input(
        fmt::format("{} is not a run's folder, with a model and a checkpoint", choice.run.string()),
        "name the folder that `covey run` printed; in a sweep's, one of those inside");
  if (checkpoint->progress.round == 0)
    throw bad_input(
        fmt::format("{} stopped before its first round, so its model is untrained", choice.run.string()),
        "resume the run first");
  if (choice.is_best && checkpoint->model.best.entries().empty())
    throw bad_input(fmt::format("--best: {} has kept no best model", choice.run.string()),
                    "train with evaluate.best, or leave --best off");
  if (!choice.client && has_personal_layers(checkpoint->setup.identity)) {
    throw bad_input(
        fmt::format("{} has personal layers, so only its clients have whole models", choice.run.string()),
        "choose one with --client NAME");
  }
  TensorFile file = decode_safetensors(read_file(files.model()), files.model().string());
  Tensors weights =
      overlaid(file.tensors, choice.is_best ? checkpoint->model.best : checkpoint->model.weights);
  file.tensors =
      choice.client ? with_own_tensors(std::move(weights), choice, *checkpoint) : std::move(weights);
  return {std::move(file), std::move(checkpoint->setup)};
}

bool has_untrained_layers(const Path& weights) {
  const RunFiles run(weights.parent_path());
  return (weights == run.model() || weights == run.best_model()) && run.has_checkpoint() &&
         std::filesystem::exists(run.job()) && has_personal_layers(read_document(run.job()).flattened());
}

void refuse_run_file(const Path& run, const Path& out) {
  const RunFiles files(run);
  std::error_code absent;
  for (const Path& own :
       {files.model(), files.best_model(), files.client_scores(), files.job(), files.metrics(),
        files.summary(), files.latest_checkpoint(), files.previous_checkpoint(), files.client_states()}) {
    if (std::filesystem::equivalent(own, out, absent))
      throw bad_input(fmt::format("--out: {} is the run's own file", out.string()), "choose another name");
  }
}

void export_model(const ModelChoice& choice, const Path& out) {
  if (lower_case(out.extension().string()) != ".safetensors")
    throw bad_input(
        fmt::format("--out: {} does not end in .safetensors, which is what is written", out.string()),
        "name it so");
  const TensorFile file = read_trained_model(choice).file;
  refuse_run_file(choice.run, out);
  if (out.has_parent_path()) make_folder(out.parent_path());
  write_in_pieces(out, encode_model(file.tensors, file.metadata));
}

}  // namespace covey
