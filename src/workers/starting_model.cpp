#include "workers/starting_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "base/text.h"
#include "tensor/weights_file.h"

namespace covey::workers {
namespace {

// In the metadata of the model's file, whose own order is not kept by every reader.
constexpr const char* kOrderKey = "order";
constexpr const char* kStructureKey = "structure";

StartingModel ask_first_client(Pool& pool) {
  StartingModel offer;
  pool.run({{.kind = Task::Kind::Weights}}, nullptr, [&](Outcome& outcome) {
    const Reply& reply = outcome.reply.value();
    double bytes = 0;
    for (const TensorInfo& tensor : reply.stored.tensors) {
      bytes += static_cast<double>(element_count(tensor.shape, tensor.type.bytes));
    }
    require_memory(bytes, "the starting weights", "free some memory, or use a smaller model");
    offer.state.weights.reserve(reply.stored.tensors);
    for (const TensorInfo& tensor : reply.stored.tensors) {
      read_at(reply.stored.descriptor, tensor.offset,
              offer.state.weights.add(tensor.name, tensor.type, tensor.shape));
    }
    offer.buffers = reply.buffers;
    if (!reply.structure.empty()) offer.state.metadata[kStructureKey] = reply.structure;
  });
  pool.release_reply_files();
  return offer;
}

// The command's own interpreter, with whatever comes before it, such as `conda run`.
Words interpreter_of(const TrainerSpec& trainer) {
  if (!trainer.app.empty()) return trainer.command;
  const auto python = std::ranges::find_if(trainer.command, [](const Path& word) {
    return word.filename().string().starts_with("python") && word.extension() != ".py";
  });
  if (python != trainer.command.end()) return {trainer.command.begin(), python + 1};
  const char* chosen = std::getenv("COVEY_PYTHON");
  return {chosen != nullptr && *chosen != '\0' ? chosen : "python3"};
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
    return ask_first_client(pool);
  } catch (const Error& error) {
    if (error.exit_status() != kExitFailed) throw;
    throw bad_input(
        fmt::format("init: {}:{} gave no weights ({})", init.file.string(), init.function, error.what()),
        "fix the error above, or name a .safetensors or .npz file");
  }
}

StartingModel read_init_file(const Path& path) {
  TensorFile file = read_weights_file(path);
  StartingModel model;
  if (file.metadata.contains(kStructureKey)) {
    model.state.metadata[kStructureKey] = file.metadata[kStructureKey];
  }
  std::vector<TensorInfo> order = file.tensors.entries();
  std::map<std::string, size_t> places;
  for (const nlohmann::json& name : nlohmann::json::parse(file.metadata[kOrderKey], nullptr, false)) {
    if (name.is_string()) places.emplace(name, places.size());
  }
  if (!places.empty()) {
    std::ranges::stable_sort(order, {}, [&](const TensorInfo& tensor) { return places[tensor.name]; });
  }
  for (const TensorInfo& tensor : order) {
    if (tensor.type.is_text()) {
      throw bad_input(fmt::format("{}: {} holds text", path.string(), in_quotes(tensor.name)),
                      "save only the weights");
    }
  }
  model.state.weights = conform(file.tensors, order, path);
  return model;
}

}  // namespace

StartingModel find_starting_model(const Job& job, Pool& pool, ClientFolders& folders, GpuChoice& gpus) {
  const Source& init = job.model.init;
  const bool has_init = !init.file.empty();
  if (has_init) require_readable(init.file);
  StartingModel model = !has_init               ? ask_first_client(pool)
                        : init.function.empty() ? read_init_file(init.file)
                                                : call_function(job, folders, gpus);
  if (has_init && job.trainer.value().api == "covey") {
    // The program still says which order, types and buffers it has.
    StartingModel own = ask_first_client(pool);
    model.buffers.insert(model.buffers.end(), own.buffers.begin(), own.buffers.end());
    if (!own.state.weights.entries().empty()) {
      model.state = {
          conform(model.state.weights, own.state.weights.entries(), init.file), {}, own.state.metadata};
    }
  }
  const Tensors& weights = model.state.weights;
  const std::string origin = has_init ? init.file.string() : "client " + in_quotes(job.clients.name(0));
  if (weights.entries().empty()) {
    throw bad_input(origin + " has no starting weights",
                    "set `init` to a .safetensors or .npz file or to FILE.py:FUNCTION, or have the program "
                    "offer its own");
  }
  if (const TensorInfo* tensor = weights.first_not_finite()) {
    throw bad_input(fmt::format("the starting weights of {} have a NaN or an infinity in {}", origin,
                                in_quotes(tensor->name)),
                    "leave constants such as masks out of the weights that are shared");
  }
  nlohmann::json order;
  for (const TensorInfo& tensor : weights.entries()) order.push_back(tensor.name);
  model.state.metadata[kOrderKey] = order.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  model.buffers.insert(model.buffers.end(), job.server.buffers.begin(), job.server.buffers.end());
  return model;
}

}  // namespace covey::workers
