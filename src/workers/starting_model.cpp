#include "workers/starting_model.h"

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"

namespace covey::workers {
namespace {

StartingModel ask_client(Pool& pool, int client) {
  StartingModel offer;
  pool.run({{.kind = Task::Kind::Weights, .client = client}}, {}, [&](Outcome& outcome) {
    const Reply& reply = outcome.reply.value();
    offer = offered_model(reply.stored, reply.buffers, reply.structure);
  });
  return offer;
}

// The command's own interpreter, with whatever comes before it, such as `conda run`.
Words interpreter_of(const TrainerSpec& trainer) {
  if (!trainer.app.empty() && !trainer.command.empty()) return trainer.command;
  const auto python = std::ranges::find_if(trainer.command, [](const Path& word) {
    return word.filename().string().starts_with("python") && word.extension() != ".py";
  });
  if (python != trainer.command.end()) return {trainer.command.begin(), python + 1};
  return {chosen_python()};
}

StartingModel call_function(Job job, ClientFolders& folders, GpuChoice& gpus) {
  TrainerSpec& trainer = job.trainer.value();
  const Source& init = job.model.init;
  trainer.command = interpreter_of(trainer);
  trainer.command.insert(trainer.command.end(),
                         {"-m", "covey.initial", init.file, init.function, std::to_string(job.seed)});
  trainer.app.clear();
  trainer.retries = 0;
  Pool pool(job, folders, gpus, 1);
  try {
    return ask_client(pool, job.own_index);
  } catch (const Error& error) {
    if (error.exit_status() != kExitFailed) throw;
    throw bad_input(
        fmt::format("init: {}:{} gave no weights ({})", init.file.string(), init.function, error.what()),
        "fix the error above, or name a .safetensors or .npz file");
  }
}

}  // namespace

std::optional<StartingModel> read_init(const Job& job, ClientFolders& folders, GpuChoice& gpus) {
  const Source& init = job.model.init;
  if (init.file.empty()) return std::nullopt;
  require_readable(init.file);
  return init.function.empty() ? read_starting_model(init.file) : call_function(job, folders, gpus);
}

bool is_asked_for_weights(const TrainerSpec& trainer, bool has_init) {
  return trainer.api == "covey" || (!has_init && trainer.api != "nvflare");
}

StartingModel find_starting_model(const Job& job, Pool& pool, ClientFolders& folders, GpuChoice& gpus) {
  std::optional<StartingModel> init = read_init(job, folders, gpus);
  StartingModel offer = is_asked_for_weights(job.trainer.value(), init.has_value())
                            ? ask_client(pool, job.own_index)
                            : StartingModel();
  return settle_starting_model(job, std::move(init), std::move(offer), job.clients.name(job.own_index));
}

}  // namespace covey::workers
