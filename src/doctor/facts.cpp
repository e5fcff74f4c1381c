#include "doctor/facts.h"

#include <cstring>

namespace covey::doctor {

Facts::Facts(Tree files, const std::optional<Path>& program, Environment variables)
    : tree(std::move(files)), environment(std::move(variables)), host(gather_host(tree, environment)) {
  if (!program) return;
  python = gather_python(tree, *program, environment);
  frameworks = find_frameworks(tree, python, !host.gpus.empty());
  fix = read_fix(tree, python.own_site);
}

Version Facts::ptxas_version(const Path& path) const {
  const auto [entry, is_new] = ptxas_versions_.try_emplace(path);
  // As in what --version prints: "release 12.3, V12.3.103".
  constexpr std::string_view kMark = ", V";
  const MappedFile file = is_new ? tree.map(path) : MappedFile();
  for (std::string_view rest = file.bytes; !rest.empty() && !entry->second;) {
    const void* found = memmem(rest.data(), rest.size(), kMark.data(), kMark.size());
    if (found == nullptr) break;
    rest.remove_prefix(static_cast<const char*>(found) - rest.data() + kMark.size());
    if (const Version version = Version::at_start(rest); version.parts.size() == 3) entry->second = version;
  }
  return entry->second;
}

}  // namespace covey::doctor
