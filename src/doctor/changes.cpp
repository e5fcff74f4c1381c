#include "doctor/changes.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"

namespace covey::doctor {

Environment changed(Environment environment, const std::vector<Change>& changes) {
  for (const auto& [kind, variable, value, links] : changes) {
    const bool is_flag = kind == Change::Kind::Flag;
    std::string old = kind == Change::Kind::Set ? "" : environment[variable];
    if (variable == "LD_PRELOAD") old = join(split(old, ' '), ":");
    // An empty list has no entries. One empty entry would mean the working folder.
    std::vector<std::string> entries =
        old.empty() ? std::vector<std::string>() : split(old, is_flag ? ' ' : ':');
    const std::string& own = value;
    std::erase_if(entries, [&](const std::string& entry) {
      return is_flag ? entry.starts_with(own.substr(0, own.find('=') + 1)) : entry == own;
    });
    if (kind != Change::Kind::Remove) entries.insert(is_flag ? entries.end() : entries.begin(), value);
    environment[variable] = join(entries, is_flag ? " " : ":");
    if (entries.empty()) environment.erase(variable);
  }
  return environment;
}

Links links_of(const std::vector<Change>& changes) {
  Links links;
  for (const Change& change : changes) links.insert(change.links.begin(), change.links.end());
  return links;
}

std::vector<std::string> describe(const std::vector<Change>& changes) {
  constexpr const char* kForms[] = {"put {1} first on {0}", "took {1} off {0}", "set {0} to {1}",
                                    "added {1} to {0}"};
  std::map<std::pair<std::string, Change::Kind>, std::vector<std::string>> alike;
  for (const Change& change : changes) alike[{change.variable, change.kind}].push_back(change.value);
  std::vector<std::string> lines;
  for (const auto& [link, target] : links_of(changes)) {
    lines.push_back(fmt::format("linked {} to {}", link, target));
  }
  for (const auto& [what, values] : alike) {
    lines.push_back(
        fmt::format(fmt::runtime(kForms[static_cast<int>(what.second)]), what.first, join(values)));
  }
  return lines;
}

std::string shell_command(const Environment& environment, const std::vector<Change>& changes) {
  const Environment after = changed(environment, changes);
  std::set<std::string> variables;
  for (const Change& change : changes) variables.insert(change.variable);
  std::vector<std::string> commands;
  std::set<Path> folders;
  for (const auto& [link, target] : links_of(changes)) {
    if (const Path folder = Path(link).parent_path(); folders.insert(folder).second) {
      commands.push_back("mkdir -p " + shell_word(folder.string()));
    }
    commands.push_back(fmt::format("ln -sf {} {}", shell_word(target), shell_word(link)));
  }
  for (const std::string& variable : variables) {
    const std::string old = value_of(environment, variable);
    const std::string now = value_of(after, variable);
    const bool only_grows = !old.empty() && now.ends_with(":" + old);
    commands.push_back(now.empty()  ? "unset " + variable
                       : only_grows ? fmt::format("export {0}={1}\"${0}\"", variable,
                                                  shell_word(now.substr(0, now.size() - old.size())))
                                    : fmt::format("export {}={}", variable, shell_word(now)));
  }
  return join(commands, "; ");
}

}  // namespace covey::doctor
