#include "doctor/facts.h"

#include <cstring>

#include "doctor/link_folders.h"

namespace covey::doctor {
namespace {

// Moves to just after the next mark. False if there is none.
bool skip_past(std::string_view& rest, std::string_view mark) {
  const void* found = rest.empty() ? nullptr : memmem(rest.data(), rest.size(), mark.data(), mark.size());
  if (found != nullptr) rest.remove_prefix(static_cast<const char*>(found) - rest.data() + mark.size());
  return found != nullptr;
}

}  // namespace

Facts::Facts(Tree files, const std::optional<Path>& program, Environment variables)
    : tree(std::move(files)), environment(std::move(variables)), host(gather_host(tree, environment)) {
  if (program) {
    python = gather_python(tree, *program, environment);
    frameworks = find_frameworks(tree, python, !host.gpus.empty());
    fix = read_fix(tree, python.own_site);
  }
  links_home = usual_links_home(environment, python.own_site);
}

Version Facts::ptxas_version(const Path& path) const {
  const auto [entry, is_new] = ptxas_versions_.try_emplace(path);
  const MappedFile file = is_new ? tree.map(path) : MappedFile();
  // As in what --version prints: "release 12.3, V12.3.103".
  for (std::string_view rest = file.bytes; !entry->second && skip_past(rest, ", V");) {
    if (const Version version = Version::at_start(rest); version.parts.size() == 3) entry->second = version;
  }
  return entry->second;
}

const std::set<std::string>& Facts::cudnn_parts_named_in(const Path& path) const {
  const auto [entry, is_new] = cudnn_parts_.try_emplace(path);
  const MappedFile file = is_new ? tree.map(path) : MappedFile();
  for (std::string_view rest = file.bytes; skip_past(rest, "libcudnn_");) {
    const std::string_view part = rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
    if (rest.substr(part.size()).starts_with(".so")) {
      entry->second.insert("libcudnn_" + std::string(part) + ".so");
    }
  }
  return entry->second;
}

}  // namespace covey::doctor
