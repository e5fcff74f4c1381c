#include "job/job.h"

#include <sstream>

#include "base/text.h"
#include "job/catalogue.h"
#include "job/job_keys.h"
#include "job/section.h"

namespace covey {
namespace {

constexpr size_t kLongestName = 200;

// The mistakes that a near spelling does not explain: the right key at the wrong level, or another tool's
// name.
void refuse_misplaced_keys(const Document& document) {
  const std::map<std::string, std::string> meant{{"lr", "local.lr"},
                                                 {"learning_rate", "local.lr"},
                                                 {"batch", "local.batch"},
                                                 {"batch_size", "local.batch"},
                                                 {"epochs", "local.epochs"},
                                                 {"momentum", "local.momentum"},
                                                 {"optimizer", "local.optimizer"},
                                                 {"train", "data.train"},
                                                 {"test", "data.test"},
                                                 {"partition", "data.partition"},
                                                 {"round", "rounds"},
                                                 {"num_rounds", "rounds"},
                                                 {"clients_per_round", "cohort"},
                                                 {"num_clients", "data.partition.clients"},
                                                 {"mu", "local.prox"},
                                                 {"local.mu", "local.prox"},
                                                 {"local.algorithm", "algorithm"},
                                                 {"server.algorithm", "algorithm"}};
  const auto refuse = [&](const std::string& key, const Document& entry) {
    // As a map, `round` is a key of its own.
    if (!meant.contains(key) || (key == "round" && entry.kind == Document::Kind::Map)) return;
    throw bad_input(fmt::format("{}: unknown key '{}'", entry.origin, key),
                    fmt::format("did you mean '{}'?", meant.at(key)));
  };
  for (const Document& entry : document.children) {
    refuse(entry.key, entry);
    for (const Document& inner : entry.children) refuse(entry.key + "." + inner.key, inner);
  }
}

// Any other key with no value takes its default. Here that would be no privacy at all. A flag may remove it.
void refuse_bare_privacy(const Document& document) {
  const Document* privacy = document.find("privacy");
  if (privacy == nullptr || privacy->kind != Document::Kind::Null || privacy->origin.starts_with("--"))
    return;
  throw bad_input(fmt::format("{}: privacy: this key has no value", privacy->origin),
                  "write privacy: {} for the defaults, indent its keys below it, or remove it");
}

std::string parse_name(const Section& job, const Path& file) {
  std::string name = job.text("name", file.stem().string().substr(0, kLongestName));
  if (name.size() > kLongestName || name.find('/') != std::string::npos) {
    throw job.error(
        "name",
        fmt::format("expected at most {} letters and no '/', found {}", kLongestName, in_quotes(name)),
        "the name becomes part of the run folder's; use --out to choose the place");
  }
  return name;
}

std::optional<int> parse_cohort(const Section& job) {
  const Document* cohort = job.find("cohort");
  if (cohort != nullptr && cohort->text != "all" && !parse_integer(cohort->text)) {
    throw job.error("cohort", "expected all, or a whole number of clients",
                    "give a count, not a fraction: cohort: 10");
  }
  return job.integer_or_word("cohort");
}

bool trains_on_other_data(const Section& top) {
  const Document* train = top.has("data") ? top.find("data")->find("train") : nullptr;
  return train != nullptr && train->kind != Document::Kind::Null && train->origin.starts_with("--");
}

void parse_native(const Section& top, const Words& models, Job& job) {
  const Path folder = job.file.parent_path();
  job.model = parse_model(top, folder, models);
  job.engine = top.choice("engine");
  if (job.engine == "torch" && !job.allows_torch()) {
    throw job.model.is_saved_file()
        ? top.error("engine", "torch trains a module, and the model is a saved file",
                    "name the module, as model: FILE.py:FUNCTION")
        : top.error("engine", "torch runs your Python, which is never sent to sites",
                    "remove it, or give each site a script under trainer.command");
  }
  job.precision = top.choice("precision");
  if (top.has("clients")) job.clients = parse_clients(top);
  job.data = parse_data(top, folder, job.model.loss, job.clients, job.has_sites(),
                        is_job_of_run(job.file) && !trains_on_other_data(top));
  if (job.role == JobRole::Peer && job.data.learns_from_all()) {
    throw job.error(
        job.data.learns_scaling ? "data.standardize" : "data.missing",
        "is learnt from all of the training data, which a swarm's peers do not sum",
        "state the numbers under data.mean and data.std, or data.missing; the job.yaml in the run "
        "folder of a simulation or a server has them");
  }
  job.data.ignored_label = job.model.loss_settings.ignored;
  job.data.takes_named_arrays = job.model.is_imported() || job.model.loss == kOwnLoss;
  job.local = parse_local(top, job.rounds);
  // A site checks this too, or its server could have it run any Python file that it has.
  const bool is_federated = job.role != JobRole::Simulation;
  if (is_federated && job.model.loss == kOwnLoss) {
    throw top.error("loss", "a function of your own is not sent to sites",
                    "use a loss by name, with its weights, or train with your own script");
  }
  if (job.model.loss_settings.is_balanced && (is_federated || top.has("privacy"))) {
    throw top.error("loss",
                    fmt::format("balanced weights are counted from all the training labels, which {}",
                                is_federated ? "stay at the sites" : "would void the privacy guarantee"),
                    "list a weight for each class under loss.weights");
  }
}

void parse_data_of_program(const Section& top, Job& job) {
  if (job.trainer.value().api != "covey") {
    throw top.error(
        "data", fmt::format("reaches a script through task.data(), which api: {} lacks", job.trainer->api),
        "remove it; `covey data JOB --out DIR` writes each client's share as a file");
  }
  job.trainer->takes_data = true;
  // A script may have any loss.
  job.data = parse_data(top, job.file.parent_path(), kOwnLoss, job.clients, job.has_sites(),
                        is_job_of_run(job.file) && !trains_on_other_data(top));
  job.data.takes_named_arrays = true;
  if (job.data.transform != TransformSpec() || job.data.standardize == "image")
    throw top.error("data", "crops, flips, patches and standardize: image are for the native engine",
                    "do those in the script");
  if (job.role != JobRole::Simulation && job.data.learns_from_all()) {
    throw top.error(
        "data", "scaling and means are not summed over sites that train with scripts",
        "state the numbers under data.mean, data.std and data.missing; a simulation's job.yaml has them");
  }
}

void parse_program(const Section& top, Job& job) {
  for (const char* key :
       {"model", "local", "loss", "initializer", "frozen", "personal", "precision", "engine"}) {
    if (!top.has(key)) continue;
    throw top.error(key, "is for the native engine, and this job has a `trainer` program",
                    "remove it; settings for the program go under trainer.config");
  }
  if (top.has("init")) job.model.init = parse_source(top, "init", job.file.parent_path());
  if (top.has("clients") || !top.has("data")) job.clients = parse_clients(top);
  job.trainer = parse_trainer(top, job.file.parent_path(), !job.has_sites());
  if (top.has("data")) parse_data_of_program(top, job);
  if (!job.runs_nvflare_scripts() || top.has("init")) return;
  const Path recipe = absolute_path("job.py", job.file.parent_path());
  if (std::error_code absent; !std::filesystem::exists(recipe, absent)) {
    throw top.error("init", "is required under api: nvflare, unless NVFlare's job.py lies beside the job",
                    "name the starting weights: a .safetensors or .npz file, or FILE.py:FUNCTION");
  }
  job.model.init = {recipe, "__main__"};
  job.resolved.set("init", Document::scalar(recipe.string() + ":__main__"));
}

void refuse_beside_example_privacy(const Job& job) {
  const auto refuse = [&](const char* key, const char* problem, const char* hint) {
    throw job.error(key, problem, hint);
  };
  if (job.trainer) {
    refuse("privacy.unit", "'example' needs the native engine, and here a program trains",
           "use unit: client, or have the program do it, as with Opacus");
  }
  if (job.engine == "torch")
    refuse("engine", "privacy for each example needs the native engine", "remove it, or use unit: client");
  if (job.local.clip != 0)
    refuse("local.clip", "privacy.clip already bounds each example's gradient", "remove it");
  if (job.model.loss_settings.has_weights() && job.model.loss == "cross_entropy") {
    refuse("loss.weights", "would cancel, as each example is a batch of its own under privacy.unit: example",
           "remove them");
  }
  if (job.role != JobRole::Simulation && job.example_privacy.value().epsilon) {
    refuse("privacy.epsilon", "the noise for a target follows from each site's number of examples",
           "set privacy.noise_multiplier; a simulation with such clients finds one");
  }
}

void parse_waiting_and_privacy(const Section& top, Job& job) {
  const int drawn = job.cohort.value_or(job.clients.count);
  if (job.trainer || job.has_sites() || top.has("round")) {
    job.round = parse_round(top, job.role == JobRole::Peer ? std::optional(drawn / 2 + 1) : std::nullopt);
  }
  if (drawn > 0 && job.round.quorum > drawn) {
    throw top.error(
        "round",
        fmt::format("a quorum of {} is more than the {} clients of a round", *job.round.quorum, drawn),
        "lower round.quorum, or set it to all");
  }
  const std::optional<PrivacySpec> privacy = parse_privacy(top);
  (privacy && privacy->is_for_examples ? job.example_privacy : job.privacy) = privacy;
  if (job.example_privacy) refuse_beside_example_privacy(job);
  if (job.role == JobRole::Peer && job.privacy) {
    throw top.error("privacy",
                    "cannot be had in a swarm: each peer that leads sees the updates and knows the noise",
                    "remove it, or use `covey server` at a member that the others trust");
  }
  if (job.privacy && job.round.quorum) {
    throw top.error("round",
                    "a quorum would void the privacy guarantee: whether one client is drawn would decide "
                    "whether a slower one is counted",
                    "remove round.quorum; under privacy, a round waits for all that are drawn");
  }
}

// Both are about what crosses a network.
void parse_transfers(const Section& top, Job& job) {
  job.compression = parse_compression(top);
  if (job.compression.is_on() && job.role == JobRole::Simulation) {
    throw job.error("compress", "is for real sites, and a simulation sends no update",
                    "leave it out with --set compress=null");
  }
  if (job.round.buffer > 0 && job.role != JobRole::Server) {
    throw job.error("round.buffer",
                    job.role == JobRole::Peer
                        ? "cannot be had in a swarm, whose peers train from one agreed model"
                        : "is for real sites, and in a simulation no client is late",
                    "leave it out with --set round.buffer=null, or use `covey server`");
  }
  if (const int drawn = job.cohort.value_or(job.clients.count); job.round.buffer > drawn) {
    throw job.error("round.buffer",
                    fmt::format("{} is more than the {} sites that train at once", job.round.buffer, drawn),
                    "lower it");
  }
}

void refuse_steering(const Section& top, const Job& job) {
  if (job.cohort) {
    throw top.error("cohort", "cannot be had under api: swarm, where every script trains all the time",
                    "remove it");
  }
  if (job.evaluate.every > 0) {
    throw top.error("evaluate", "cannot be had under api: swarm, where a script tests when it likes",
                    "remove it");
  }
}

}  // namespace

Error Job::error(const std::string& key, const std::string& problem, const std::string& hint) const {
  const Document* nearest = &written;
  std::istringstream path(key);
  for (std::string part; std::getline(path, part, '.') && nearest->find(part) != nullptr;) {
    nearest = nearest->find(part);
  }
  return bad_input(fmt::format("{}: {}: {}", nearest->origin, key, problem), hint);
}

void override_job(Document& job, const std::string& assignment, const std::string& flag) {
  // Naming the job's own algorithm, as a sweep over several does, keeps its parameters.
  if (const Document* algorithm = job.find("algorithm");
      algorithm != nullptr && algorithm->find("name") != nullptr &&
      assignment == "algorithm=" + algorithm->find("name")->text)
    return;
  // A key that is written as one word becomes a map when a part of it is set.
  for (const auto& [key, part] :
       {std::pair<std::string, std::string>("algorithm", ".name"), {"loss", ".kind"}}) {
    const Document* word = job.find(key);
    if (assignment.starts_with(key + ".") && word != nullptr && word->kind == Document::Kind::Scalar)
      job.set(key + part, *word);
  }
  apply_override(job, assignment, flag);
}

bool is_job_of_run(const Path& file) {
  std::error_code unreachable;
  return file.filename() == "job.yaml" &&
         std::filesystem::exists(file.parent_path() / "checkpoint/latest.ckpt", unreachable);
}

Job parse_job(const Document& document, const Path& file, const Catalogue& catalogue, JobRole role) {
  refuse_misplaced_keys(document);
  refuse_bare_privacy(document);
  Job job;
  job.role = role;
  job.file = file;
  job.written = document;
  const Section top(document, job.resolved, job_keys());
  if (role == JobRole::Peer && !top.has("rounds") && !top.has("model") && !names_swarm_api(document)) {
    throw top.error("rounds", "this key is required",
                    "add it; or for a script with a SwarmCallback, set trainer.api: swarm");
  }
  job.rounds = !top.has("rounds") && names_swarm_api(document) ? kOpenEnded : top.integer("rounds");
  job.name = parse_name(top, file);
  job.seed = top.integer("seed");
  job.cohort = parse_cohort(top);
  if (job.cohort) job.cohort_origin = top.find("cohort")->origin;
  job.gpus = top.gpu_list("gpus");
  if (job.has_sites() && !top.has("clients")) {
    throw top.error("clients", "is required, to say which sites may take part",
                    "list their names, as in clients: [north, south]");
  }
  const bool is_native = top.has("model") || top.has("data") || top.has("local") || !job.has_sites();
  top.has("trainer") || !is_native ? parse_program(top, job) : parse_native(top, catalogue.models, job);
  job.algorithm = parse_algorithm(top, file.parent_path(), catalogue.algorithms, role == JobRole::Site);
  if (job.algorithm.name == kAlone) job.model.personal = {"*"};
  if (job.algorithm.name == kPooled) job.model.personal.clear();
  parse_waiting_and_privacy(top, job);
  parse_transfers(top, job);
  job.server = parse_server(top, job.privacy.has_value(), job.trainer ? &*job.trainer : nullptr);
  if (job.algorithm.name == kAlone || job.algorithm.name == kPooled) {
    job.server = {};
    job.local.prox = 0;
  }
  if (top.has("secure") && lower_case(top.find("secure")->text) != "auto") job.secure = top.boolean("secure");
  job.states_evaluation = top.has("evaluate");
  job.evaluate = parse_evaluate(top, job);
  if (job.scripts_own_loop()) refuse_steering(top, job);
  catalogue.check(job);
  return job;
}

}  // namespace covey
