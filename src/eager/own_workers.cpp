#include "eager/own_workers.h"

#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "model/unsupported.h"
#include "workers/worker_trainer.h"

namespace covey::eager {
namespace {

Job job_for_workers(Job job, const std::vector<std::string>& clients, Words command) {
  const Path folder = std::filesystem::current_path();
  job.trainer = {.command = std::move(command),
                 .api = "covey",
                 .app = "",
                 .format = "",
                 .gpus_per_client = {},
                 .gpu_memory = {},
                 .retries = 0,
                 .config = Document::map(),
                 .env = {},
                 .workdir = folder,
                 .job_dir = folder,
                 .container = {},
                 .checks_strategy = false,
                 .keeps_state = false};
  job.role = JobRole::Simulation;
  job.algorithm = {};
  job.round = {.deadline = INFINITY};
  job.clients = {std::max(static_cast<int>(clients.size()), 1), {}};
  // Each has a folder.
  for (int client = 0; client < job.clients.count; ++client) {
    const std::string name = clients.empty() ? "0" : clients[client];
    job.clients.names.push_back(is_client_name(name) ? name : fmt::format("number-{}", client));
  }
  return job;
}

void require_reply(const workers::Outcome& outcome) {
  if (!outcome.reply) {
    throw failure(fmt::format("{}: PyTorch's worker {}", outcome.task.describe(), outcome.failure),
                  "if it ran out of memory, lower --parallel or local.batch");
  }
  const auto said = nlohmann::json::parse(outcome.reply->structure, nullptr, false);
  if (!said.contains("refusal")) return;
  const Error refusal = bad_input(printable(said["refusal"].at(0).get<std::string>()),
                                  printable(said["refusal"].at(1).get<std::string>()));
  if (said.value("is_untraceable", false)) throw Unsupported(refusal);
  throw Error(refusal);
}

}  // namespace

OwnWorkers::OwnWorkers(const Job& job, const std::vector<std::string>& clients, Words command,
                       const std::string& device, std::optional<int> parallel)
    : job_(job_for_workers(job, clients, std::move(command))),
      gpus_(workers::choose_gpus(job_, device)),
      parallel_(
          parallel.value_or(workers::default_parallel(gpus_, job.cohort.value_or(job_.clients.count)))) {}

workers::Task OwnWorkers::task(workers::Task::Kind kind, int client, int round,
                               const nlohmann::json& details) const {
  workers::Task made = workers::make_task(job_, kind, client, round);
  made.details = json_text(details);
  return made;
}

void OwnWorkers::run(const std::vector<workers::Task>& tasks, const StoredTensors& model,
                     const std::function<void(workers::Outcome&)>& take) {
  // A refusal leaves the worker fit for its next task, and the pool too.
  std::exception_ptr first;
  pool_.run(tasks, model, [&](workers::Outcome& outcome) {
    try {
      require_reply(outcome);
    } catch (const Unsupported&) {
      first = std::current_exception();
    }
    if (!first) take(outcome);
  });
  if (first) std::rethrow_exception(first);
}

}  // namespace covey::eager
