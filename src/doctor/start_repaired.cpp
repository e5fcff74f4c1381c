#include "doctor/start_repaired.h"

#include <algorithm>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

namespace covey::doctor {
namespace {

bool is_python_name(const Path& word) {
  return word.filename().string().starts_with("python") && word.extension() != ".py";
}

std::string python_of(const Tree& tree, const std::vector<std::string>& command,
                      const Environment& environment) {
  // As in `env X=1 python train.py` too.
  if (const auto word = std::ranges::find_if(command, is_python_name);
      word != command.end() && find_program(tree, *word, environment)) {
    return *word;
  }
  const MappedFile script = tree.map(find_program(tree, command.front(), environment).value_or("/"));
  if (script.bytes.starts_with("#!")) {
    for (const std::string& word :
         split(script.bytes.substr(2, std::min<size_t>(script.bytes.find('\n'), 256) - 2), ' ')) {
      if (is_python_name(word)) return word;
    }
  }
  return "python3";
}

}  // namespace

std::optional<Path> find_python(const Tree& tree, const std::string& name, const Environment& environment) {
  std::optional<Path> program = find_program(tree, name, environment);
  if (!program || !tree.is_live() || program->parent_path().filename() != "shims") return program;
  const std::string answer = output_of({*program, "-I", "-S", "-c", "import sys; print(sys.executable)"},
                                       environment, tree.absolute("."));
  return answer.starts_with('/') ? trimmed(answer) : program->string();
}

Diagnosis diagnose_command(const std::vector<std::string>& command, const Path& folder,
                           const Environment& environment) {
  const Tree tree(std::nullopt, folder);
  return diagnose(
      Facts(tree, find_python(tree, python_of(tree, command, environment), environment), environment));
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
