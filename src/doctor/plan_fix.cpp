#include "doctor/plan_fix.h"

#include <algorithm>

#include "doctor/diagnosis.h"
#include "doctor/nvidia_files.h"
#include "doctor/startup.h"

namespace covey::doctor {
namespace {

// With those of NVIDIA's libraries that it needs before it.
void add_in_order(const Process& process, const Loaded& file, std::vector<const Loaded*>& seen,
                  std::vector<std::string>& order) {
  if (part_of(file.path).empty() || std::ranges::count(seen, &file) > 0) return;
  seen.push_back(&file);
  for (const std::string_view name : file.elf->needed) {
    if (const Loaded* needed = process.find(std::string(name))) add_in_order(process, *needed, seen, order);
  }
  order.push_back(file.path);
}

std::vector<std::string> changed_libraries(const Process& before, const Process& after) {
  std::vector<const Loaded*> seen;
  std::vector<std::string> order;
  for (const Loaded& file : after.loaded()) {
    const Loaded* earlier = file.names.empty() ? &file : before.find(file.names.front());
    if (earlier == nullptr || earlier->real != file.real) add_in_order(after, file, seen, order);
  }
  return order;
}

// A loaded library answers only to its SONAME. Any other name needs a link, beside the file that asks for it.
void add_links(Facts& facts, const Process& before, const Process& after) {
  for (const LoadProblem& problem : before.problems()) {
    const Loaded* found = problem.kind == LoadProblem::Kind::Missing ? after.find(problem.name) : nullptr;
    const Path link = problem.wanted_by.parent_path() / problem.name;
    const Path own = facts.python.kind == "system" ? facts.python.own_site : facts.python.prefix;
    const bool is_ours = facts.tree.real(link.parent_path())
                             .value_or("")
                             .string()
                             .starts_with(facts.tree.real(own).value_or(own).string() + "/");
    if (found != nullptr && found->elf->soname != problem.name && is_ours) {
      facts.fix.links[link] = found->path;
    }
  }
}

// Leaves out each item of a range, in the facts' own fix, that the others make needless.
template <class T>
void prune(const Facts& facts, std::vector<T>& items, size_t end, size_t first = 0) {
  for (size_t index = end; index-- > first;) {
    const int with = badness(facts, facts.environment);
    const std::vector<T> all = items;
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(index));
    if (badness(facts, facts.environment) > with) items = all;
  }
}

}  // namespace

bool plan_fix(Facts& facts, const std::vector<Change>& changes) {
  const LastingFix earlier = facts.fix;
  const std::vector<Startup> before = simulate_startups(facts, facts.environment);
  const std::vector<Startup> after = simulate_startups(facts, changed(facts.environment, changes));
  std::map<std::string, std::pair<size_t, size_t>> added;
  for (size_t index = 1; index < before.size(); ++index) {
    LastingFix::AtImport& own = facts.fix.modules[before[index].module()];
    const std::vector<std::string> libraries = changed_libraries(before[index].process, after[index].process);
    std::vector<Change> variables = changes;
    std::erase_if(variables, [](const Change& change) { return change.variable.starts_with("LD_"); });
    own.libraries.insert(own.libraries.begin(), libraries.begin(), libraries.end());
    own.changes.insert(own.changes.end(), variables.begin(), variables.end());
    added[before[index].module()] = {libraries.size(), own.changes.size()};
    add_links(facts, before[index].process, after[index].process);
  }
  for (const auto& [module, counts] : added) {
    LastingFix::AtImport& own = facts.fix.modules[module];
    prune(facts, own.libraries, counts.first);
    prune(facts, own.changes, counts.second,
          earlier.modules.contains(module) ? earlier.modules.at(module).changes.size() : 0);
    if (own == LastingFix::AtImport()) facts.fix.modules.erase(module);
  }
  return facts.fix.modules != earlier.modules || facts.fix.links != earlier.links;
}

}  // namespace covey::doctor
