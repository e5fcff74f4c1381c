#include "doctor/plan_fix.h"

#include <algorithm>

#include "doctor/cudnn_parts.h"
#include "doctor/diagnosis.h"
#include "doctor/link_folders.h"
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

// A fix does not make the folders of links that the repair put on the loader's path.
std::string lasting_path(const std::string& path, const Links& links) {
  return links.contains(path) ? links.at(path) : path;
}

// The loader's path is read before a fix runs, so its links go beside the file that asks for them.
void link_beside(Facts& facts, const Path& asking, const std::string& name, const Path& target) {
  const Path own = facts.python.kind == "system" ? facts.python.own_site : facts.python.prefix;
  const std::string folder = facts.tree.real(asking.parent_path()).value_or("");
  if (folder.starts_with(facts.tree.real(own).value_or(own).string() + "/")) {
    facts.fix.links[asking.parent_path() / name] = target;
  }
}

void add_library_links(Facts& facts, const Process& before, const Process& after, const Links& links) {
  // A loaded library answers only to its SONAME.
  for (const LoadProblem& problem : before.problems()) {
    const Loaded* found = problem.kind == LoadProblem::Kind::Missing ? after.find(problem.name) : nullptr;
    if (found != nullptr && found->elf->soname != problem.name) {
      link_beside(facts, problem.wanted_by, problem.name, lasting_path(found->path, links));
    }
  }
  const Loaded* cudnn = find_cudnn(before);
  for (const auto& [link, target] : links) {
    if (cudnn != nullptr && target == kNullDevice) {
      link_beside(facts, cudnn->path, Path(link).filename(), target);
    }
  }
}

int badness_with_links(const Facts& facts) {
  const Tree::Supposing linked(facts.tree, facts.fix.links);
  return badness(facts);
}

// Leaves out each item of a range, in the facts' own fix, that the others make needless.
template <class T>
void prune(const Facts& facts, std::vector<T>& items, size_t end, size_t first = 0) {
  for (size_t index = end; index-- > first;) {
    const int with = badness_with_links(facts);
    const std::vector<T> all = items;
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(index));
    if (badness_with_links(facts) > with) items = all;
  }
}

void prune_links(Facts& facts, const Links& earlier) {
  for (const auto& link : Links(facts.fix.links)) {
    if (earlier.contains(link.first)) continue;
    const int with = badness_with_links(facts);
    facts.fix.links.erase(link.first);
    if (badness_with_links(facts) > with) facts.fix.links.insert(link);
  }
}

std::vector<Startup> startups_after(const Facts& facts, const std::vector<Change>& changes) {
  const Tree::Supposing linked(facts.tree, links_of(changes));
  return simulate_startups(facts, changed(facts.environment, changes));
}

}  // namespace

bool plan_fix(Facts& facts) {
  // A cache may be emptied, and is not another user's.
  if (!facts.python.own_site.empty()) facts.links_home = facts.python.own_site / kFixLinksName;
  const std::vector<Change> changes = diagnose(facts).changes;
  const Links links = links_of(changes);
  std::vector<Change> variables = changes;
  std::erase_if(variables, [](const Change& change) { return change.variable.starts_with("LD_"); });

  const LastingFix earlier = facts.fix;
  const std::vector<Startup> before = startups_after(facts, {});
  const std::vector<Startup> after = startups_after(facts, changes);
  facts.fix.links.merge(links_of(variables));
  std::map<std::string, std::pair<size_t, size_t>> added;
  for (size_t index = 1; index < before.size(); ++index) {
    LastingFix::AtImport& own = facts.fix.modules[before[index].module()];
    std::vector<std::string> libraries = changed_libraries(before[index].process, after[index].process);
    for (std::string& library : libraries) library = lasting_path(library, links);
    own.libraries.insert(own.libraries.begin(), libraries.begin(), libraries.end());
    own.changes.insert(own.changes.end(), variables.begin(), variables.end());
    added[before[index].module()] = {libraries.size(), own.changes.size()};
    add_library_links(facts, before[index].process, after[index].process, links);
  }
  for (const auto& [module, counts] : added) {
    LastingFix::AtImport& own = facts.fix.modules[module];
    prune(facts, own.libraries, counts.first);
    prune(facts, own.changes, counts.second,
          earlier.modules.contains(module) ? earlier.modules.at(module).changes.size() : 0);
    if (own == LastingFix::AtImport()) facts.fix.modules.erase(module);
  }
  prune_links(facts, earlier.links);
  // Those that go with a change are kept whole, since a program may want more of them than the model does.
  for (const auto& [module, own] : facts.fix.modules) facts.fix.links.merge(links_of(own.changes));
  return facts.fix.modules != earlier.modules || facts.fix.links != earlier.links;
}

}  // namespace covey::doctor
