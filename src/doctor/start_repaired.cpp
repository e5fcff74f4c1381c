#include "doctor/start_repaired.h"

#include <algorithm>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "doctor/link_folders.h"

namespace covey::doctor {
namespace {

constexpr size_t kLongestScript = 65536;

bool is_python_name(const Path& word) {
  return word.filename().string().starts_with("python") && word.extension() != ".py";
}

// Empty if the command seems to choose an environment of its own, which a repair for another could break.
std::string python_of(const Tree& tree, const std::vector<std::string>& command,
                      const Environment& environment) {
  constexpr std::array kChoosers{"uv",   "uvx",    "conda",  "mamba",     "micromamba",
                                 "pixi", "poetry", "pipenv", "pdm",       "hatch",
                                 "tox",  "docker", "podman", "apptainer", "singularity"};
  if (std::ranges::count(kChoosers, Path(command.front()).filename().string()) > 0) return "";
  // As in `env X=1 python train.py` too.
  if (const auto word = std::ranges::find_if(command, is_python_name);
      word != command.end() && find_program(tree, *word, environment)) {
    return *word;
  }
  const MappedFile program = tree.map(find_program(tree, command.front(), environment).value_or("/"));
  const bool is_script = program.bytes.starts_with("#!");
  const std::string text = is_script ? std::string(program.bytes.substr(0, kLongestScript))
                                     : join(command, " ") + "\n" +
                                           tree.text(command.back().ends_with(".sh") ? command.back() : "/");
  // The second line is where pip puts an interpreter whose path is long or has spaces.
  for (const std::string& line : split(is_script ? text : "", '\n')) {
    if (!line.starts_with("#!") && !line.starts_with("'''exec'")) break;
    for (const std::string& word : split_words(line.substr(2)).value_or(std::vector<std::string>())) {
      if (is_python_name(word)) return word;
    }
  }
  const auto says = [&](const char* sign) { return text.find(sign) != std::string::npos; };
  return std::ranges::any_of(std::array{"activate", "bin/python", "uv run", "conda run", "module load"}, says)
             ? ""
             : "python3";
}

}  // namespace

std::optional<Path> find_python(const Tree& tree, const std::string& name, const Environment& environment) {
  std::optional<Path> program = find_program(tree, name, environment);
  if (!program || !tree.is_live() || program->parent_path().filename() != "shims") return program;
  const std::string answer = output_of({*program, "-I", "-S", "-c", "import sys; print(sys.executable)"},
                                       environment, tree.absolute("."));
  return answer.starts_with('/') ? trimmed(answer) : program->string();
}

Diagnosis diagnose_and_link(Facts& facts) try {
  Diagnosis diagnosis = diagnose(facts);
  make_links(facts.tree, links_of(diagnosis.changes));
  return diagnosis;
} catch (const std::filesystem::filesystem_error& problem) {
  log::warning(
      fmt::format("a repair needs links in {}, which cannot be made ({}); set XDG_CACHE_HOME to a "
                  "folder that you can write to",
                  facts.links_home.string(), problem.code().message()));
  facts.links_home.clear();
  return diagnose(facts);
}

Diagnosis diagnose_command(const std::vector<std::string>& command, const Path& folder,
                           const Environment& environment) {
  const Tree tree(std::nullopt, folder);
  const std::string python = python_of(tree, command, environment);
  Facts facts(tree, python.empty() ? std::nullopt : find_python(tree, python, environment), environment);
  return diagnose_and_link(facts);
}

void announce_repair(const Diagnosis& diagnosis) {
  for (const Finding& finding : diagnosis.findings) {
    if (finding.is_repaired) log::note("repaired: " + finding.message);
  }
  for (const std::string& line : describe(diagnosis.changes)) log::note("  " + line);
}

Error with_finding(const Error& error, const std::string& otherwise) {
  std::error_code gone;
  const Diagnosis diagnosis = diagnose(
      Facts(Tree(std::nullopt, std::filesystem::current_path(gone)), std::nullopt, own_environment()));
  const Finding* finding = first_error(diagnosis.findings);
  if (finding == nullptr) return {error.exit_status(), error.what(), error.hint() + otherwise};
  return {error.exit_status(), fmt::format("{}. The doctor finds: {}", error.what(), finding->message),
          finding->fix + otherwise};
}

}  // namespace covey::doctor
