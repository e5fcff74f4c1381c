#include "job/trainer_spec.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "job/section.h"
#include "job/trainer_env.h"

namespace covey {
namespace {

bool names_client(const std::string& text) {
  return std::ranges::any_of(std::array{"{client}", "{index}", "{state_dir}"},
                             [&](const char* mark) { return text.find(mark) != std::string::npos; });
}

// The resolved job holds these expanded, since it lies in another folder.
class TrainerTexts {
 public:
  explicit TrainerTexts(Path folder) : folder_(std::move(folder)) {}

  std::string expanded(const std::string& text) const {
    return replace_marks(text, {{"job_dir", folder_.string()}});
  }

  std::string path(const std::string& written) const {
    std::string text = expanded(written);
    if (text.starts_with("{state_dir}")) return text;
    const std::string path = absolute_path(text, folder_).lexically_normal();
    return path.size() > 1 && path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
  }

  Words words(const Section& section, const std::string& key) const {
    const std::optional<Words> split =
        section.has(key, Document::Kind::List) ? section.texts(key) : split_words(section.text(key));
    if (!split || split->empty()) {
      throw section.error(key, "expected words, with every quote closed",
                          "write it as a list: [python, train.py]");
    }
    Words result = *split;
    for (std::string& word : result) word = expanded(word);
    section.record(key, Document::list(result));
    return result;
  }

 private:
  Path folder_;
};

bool has_items(const Section& section, const std::string& key) {
  return section.has(key) && !(section.has(key, Document::Kind::List) && section.find(key)->children.empty());
}

ContainerSpec parse_container(const Section& container, const TrainerTexts& texts) {
  ContainerSpec spec{container.choice("engine"), container.text("image"), container.gpu_list("gpus"), {}, {}};
  if (spec.image.starts_with('-')) {
    throw container.error("image", "cannot start with '-'", "put the engine's flags under args");
  }
  if (spec.engine == "apptainer" && spec.image.find("://") == std::string::npos) {
    spec.image = texts.path(spec.image);
    container.record("image", Document::scalar(spec.image));
  }
  if (has_items(container, "args")) spec.args = texts.words(container, "args");
  if (!has_items(container, "mounts")) return spec;
  Words resolved;
  for (const std::string& written : container.texts("mounts")) {
    const Words parts = split(written, ':');
    const Mount mount{texts.path(parts[0]),
                      parts.size() > 1 ? texts.expanded(parts[1]) : texts.path(parts[0]),
                      parts.size() > 2 ? parts[2] : ""};
    if (parts.size() > 3 || parts[0].empty() ||
        !(mount.target.starts_with('/') || mount.target.starts_with('{'))) {
      throw container.error(
          "mounts", fmt::format("expected SOURCE:/TARGET or SOURCE:/TARGET:ro, found {}", in_quotes(written)),
          "write, for example, mounts: [\"data:/data:ro\"]");
    }
    resolved.push_back(mount.source + ":" + mount.target +
                       (mount.options.empty() ? "" : ":" + mount.options));
    spec.mounts.push_back(mount);
  }
  container.record("mounts", Document::list(resolved));
  return spec;
}

void parse_interface(const Section& trainer, TrainerSpec& spec) {
  spec.api = trainer.choice("api");
  if (trainer.only_for({"app"}, "api", spec.api, {"nvflare", "flower"}) &&
      (trainer.has("app") || spec.api == "flower")) {
    if (!trainer.has("app")) {
      throw trainer.error("app", "is required under api: flower",
                          "copy `clientapp` from pyproject.toml, as in app: myapp.client_app:app");
    }
    spec.app = trainer.text("app");
    if (std::ranges::count(spec.app, ':') != 1 || spec.app.starts_with(':') || spec.app.ends_with(':')) {
      throw trainer.error("app", fmt::format("expected MODULE:NAME, found {}", in_quotes(spec.app)),
                          "write, for example, app: client_app:app");
    }
    if (!spec.command.empty() && spec.command.back().ends_with(".py")) {
      throw trainer.error("command", "names a script, and `app` names another",
                          "with `app`, give only the interpreter: [python]");
    }
  }
  if (trainer.only_for({"strategy"}, "api", spec.api, {"flower"})) {
    spec.checks_strategy = trainer.choice("strategy") == "check";
  }
  spec.format = trainer.choice("format");
  if (spec.format != "auto") trainer.only_for({"format"}, "api", spec.api, {"nvflare"});
}

void parse_gpu_needs(const Section& trainer, TrainerSpec& spec) {
  spec.gpus_per_client = trainer.integer_or_word("gpus_per_client");
  const std::string memory = trainer.text("gpu_memory");
  if (memory == "auto") return;
  spec.gpu_memory = parse_bytes(memory);
  if (!spec.gpu_memory) {
    throw trainer.error("gpu_memory",
                        fmt::format("expected auto, or a size with its unit, found {}", in_quotes(memory)),
                        "write, for example, 20GiB or 512MiB");
  }
}

}  // namespace

bool TrainerSpec::binds_workers() const {
  const auto mount_names_client = [](const Mount& mount) {
    return names_client(mount.source + mount.target);
  };
  return api == "nvflare" || owns_loop() || std::ranges::any_of(command, names_client) ||
         names_client(workdir) ||
         std::ranges::any_of(env, [](const auto& entry) { return names_client(entry.second); }) ||
         (container && (std::ranges::any_of(container->mounts, mount_names_client) ||
                        std::ranges::any_of(container->args, names_client)));
}

bool names_swarm_api(const Document& file) {
  const Document* trainer = file.find("trainer");
  return trainer != nullptr && trainer->find("api") != nullptr && trainer->find("api")->text == "swarm";
}

TrainerSpec parse_trainer(const Section& job, const Path& folder, bool needs_command) {
  const Section trainer = job.section("trainer");
  TrainerSpec spec;
  spec.job_dir = std::filesystem::weakly_canonical(std::filesystem::absolute(folder / "."));
  const TrainerTexts texts(spec.job_dir);
  if (needs_command || trainer.has("command")) spec.command = texts.words(trainer, "command");
  parse_interface(trainer, spec);
  parse_gpu_needs(trainer, spec);
  spec.retries = static_cast<int>(trainer.integer("retries"));
  spec.config = trainer.map("config");
  spec.env = parse_env(trainer, spec.job_dir, needs_command);
  spec.workdir = texts.path(trainer.text("workdir"));
  trainer.record("workdir", Document::scalar(spec.workdir));
  if (trainer.has("container")) {
    spec.container = parse_container(trainer.section("container"), texts);
  }
  return spec;
}

}  // namespace covey
