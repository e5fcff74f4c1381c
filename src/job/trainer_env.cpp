#include "job/trainer_env.h"

#include <cstdlib>

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

constexpr const char* kSourceKey = "from";

// Empty unless the entry is {from: FILE}.
Path source_of(const Document& entry, const Path& job_dir) {
  const Document* file = entry.children.size() == 1 ? entry.find(kSourceKey) : nullptr;
  return file != nullptr && !file->text.empty() ? absolute_path(file->text, job_dir) : Path();
}

// Empty if it came from a flag.
Path file_of(const Document& entry) {
  const size_t colon = entry.origin.rfind(':');
  return colon == std::string::npos ? Path() : absolute_path(entry.origin.substr(0, colon), ".");
}

std::string with_job_dir(const std::string& value, const Path& folder) {
  return replace_marks(value, {{"job_dir", folder.string()}});
}

std::optional<std::string> look_up_variable(const std::string& name, const Path& file, const Path& job_dir) {
  if (std::error_code absent; std::filesystem::is_regular_file(file, absent)) {
    const Document job = read_document(file);
    const Document* found = &job;
    for (const std::string& key : Words{"trainer", "env", name}) {
      found = found != nullptr ? found->find(key) : nullptr;
    }
    if (found != nullptr && found->kind == Document::Kind::Scalar) {
      return with_job_dir(found->text, file.parent_path());
    }
  }
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional(with_job_dir(value, job_dir)) : std::nullopt;
}

void check_variable(const Section& trainer, const Document& entry, const Path& source) {
  const bool has_form =
      entry.kind == Document::Kind::Scalar || entry.kind == Document::Kind::Null || !source.empty();
  if (!has_form || entry.key.empty() || (entry.key + entry.text).find('\0') != std::string::npos ||
      entry.key.find('=') != std::string::npos) {
    throw trainer.error(
        "env", fmt::format("{} is not a variable with a word or a number as its value", in_quotes(entry.key)),
        "write env: {NAME: value}, with quotes round a value that starts with { or is empty");
  }
  if (entry.key == "CUDA_VISIBLE_DEVICES") {
    throw trainer.error("env", "Covey sets CUDA_VISIBLE_DEVICES to each worker's own GPUs",
                        "choose GPUs with `gpus`, or none with trainer.gpus_per_client: 0");
  }
}

Document reference_to(const std::string& name, const Path& file) {
  Document reference;
  if (!file.empty()) reference.set(kSourceKey, Document::scalar(file));
  reference.key = name;
  return reference;
}

}  // namespace

std::map<std::string, std::string> parse_env(const Section& trainer, const Path& job_dir, bool needs_values) {
  Document env = trainer.map("env");
  std::map<std::string, std::string> values;
  for (Document& entry : env.children) {
    Path source = source_of(entry, job_dir);
    check_variable(trainer, entry, source);
    if (entry.kind == Document::Kind::Scalar) {
      values[entry.key] = with_job_dir(entry.text, job_dir);
      source = file_of(entry);
    } else if (needs_values) {
      const std::optional<std::string> value = look_up_variable(entry.key, source, job_dir);
      if (!value) {
        throw trainer.error(
            "env",
            fmt::format("{} has no value here{} or in the environment", in_quotes(entry.key),
                        source.empty() ? "" : fmt::format(", in {}", source.string())),
            fmt::format("a run folder keeps only the names; export {}, or use the original job", entry.key));
      }
      values[entry.key] = *value;
    }
    entry = reference_to(entry.key, source);
  }
  trainer.record("env", env);
  return values;
}

Document without_env_values(Document job) {
  const Document* trainer = job.find("trainer");
  if (trainer == nullptr || trainer->find("env") == nullptr) return job;
  Document env = *trainer->find("env");
  for (Document& entry : env.children) {
    if (entry.kind == Document::Kind::Scalar) entry = reference_to(entry.key, {});
  }
  job.set("trainer.env", env);
  return job;
}

void hide_env_values(std::map<std::string, std::string>& keys) {
  const std::string suffix = fmt::format(".{}", kSourceKey);
  std::map<std::string, std::string> hidden;
  for (const auto& [key, value] : keys) {
    if (!key.starts_with("trainer.env.")) {
      hidden[key] = value;
    } else {
      hidden[key.ends_with(suffix) ? key.substr(0, key.size() - suffix.size()) : key] = "set";
    }
  }
  keys = std::move(hidden);
}

}  // namespace covey
