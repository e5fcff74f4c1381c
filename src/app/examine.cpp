#include "app/examine.h"

#include "app/doctor_proof.h"
#include "base/log.h"
#include "base/text.h"
#include "doctor/plan_fix.h"
#include "doctor/start_repaired.h"

namespace covey {
namespace {

std::unique_ptr<doctor::Facts> gather_facts(const DoctorOptions& options) {
  if (std::error_code unreachable;
      options.root && !std::filesystem::is_directory(*options.root, unreachable)) {
    throw bad_input(fmt::format("--root: {} is not a folder", options.root->string()),
                    "name an unpacked image or a mounted disk");
  }
  Environment environment = options.root ? Environment() : own_environment();
  for (const std::string& assignment : options.variables) {
    if (!assign(environment, assignment)) {
      throw bad_input("--env: expected NAME=VALUE, found " + in_quotes(assignment),
                      "write, for example, --env LD_LIBRARY_PATH=/opt/lib");
    }
  }
  const doctor::Tree tree(options.root, options.root ? Path("/") / value_of(environment, "PWD")
                                                     : std::filesystem::current_path());
  std::optional<Path> python = doctor::find_python(tree, options.python.value_or("python3"), environment);
  if (!python && !options.python) python = doctor::find_python(tree, "python", environment);
  if (!python && options.python) {
    throw bad_input(fmt::format("--python: there is no program {}{}", in_quotes(*options.python),
                                options.root ? " in " + options.root->string() : ""),
                    options.root ? "give its path as seen from inside, such as /opt/venv/bin/python"
                                 : "name the interpreter, such as .venv/bin/python");
  }
  return std::make_unique<doctor::Facts>(tree, python, environment);
}

std::vector<Path> make_fix(doctor::Facts& facts) {
  if (!doctor::plan_fix(facts)) {
    log::note(
        "--fix: there is nothing that it can repair inside this Python, so nothing was changed; if you have "
        "mended this shell by hand, run it in a fresh one");
    return {};
  }
  if (facts.python.own_site.empty()) {
    throw bad_input(
        "--fix: this is the system's Python, which Covey leaves alone, and it has no folder for this user",
        "set HOME, or use a virtual environment or `covey exec`");
  }
  if (facts.python.kind == "system") facts.fix.only_for = facts.python.prefix;
  std::vector<Path> made = write_fix(facts.tree, facts.python.own_site, facts.fix);
  for (const Path& path : made) log::note("wrote " + path.string());
  for (const auto& [module, steps] : facts.fix.modules) {
    for (const std::string& library : steps.libraries) {
      log::note(fmt::format("`import {}` will first load {}", module, library));
    }
    for (const std::string& line : describe(steps.changes)) {
      log::note(fmt::format("`import {}` will first have {}", module, line));
    }
  }
  log::note("`covey doctor --undo` takes this back; checking again");
  return made;
}

std::vector<Path> undo_fix(const doctor::Facts& facts) {
  std::vector<Path> removed = remove_fix(facts.tree, facts.python.own_site);
  for (const Path& path : removed) log::note("removed " + path.string());
  if (removed.empty()) log::note("--undo: this Python has no fix of Covey's");
  return removed;
}

}  // namespace

Examination examine(const DoctorOptions& options) {
  Examination found{gather_facts(options)};
  if (options.fix || options.undo) {
    found.changed = options.fix ? make_fix(*found.facts) : undo_fix(*found.facts);
    found.facts = gather_facts(options);
  }
  const bool proves = !options.root && !options.quick && !options.undo;
  found.diagnosis =
      proves ? diagnose_and_prove(*found.facts, options.seconds) : doctor::diagnose(*found.facts);
  return found;
}

}  // namespace covey
