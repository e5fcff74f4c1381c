#include "doctor/link_folders.h"

#include <fmt/core.h>

#include "base/checksum.h"

namespace covey::doctor {

Path usual_links_home(const Environment& environment, const Path& own_site) {
  const Path cache = value_of(environment, "XDG_CACHE_HOME");
  const Path home = value_of(environment, "HOME");
  if (cache.is_absolute()) return (cache / "covey/links").lexically_normal();
  if (home.is_absolute()) return (home / ".cache/covey/links").lexically_normal();
  return own_site.empty() ? Path() : own_site / kFixLinksName;
}

Change with_link_folder(Change change, const Path& home, const Links& links) {
  uint64_t digest = 0;
  for (const auto& [name, target] : links) digest = checksum_of(target, checksum_of(name, digest));
  const Path folder = home / fmt::format("{:016x}", digest);
  change.value += folder.string();
  for (const auto& [name, target] : links) change.links[folder / name] = target;
  return change;
}

std::vector<Path> make_links(const Tree& tree, const Links& links) {
  std::vector<Path> made;
  for (const auto& [link, target] : links) {
    Path folder = "/";
    for (const Path& name : Path(link).parent_path().relative_path()) {
      folder /= name;
      // Another process may be making the same ones.
      if (!tree.is_folder(folder) && std::filesystem::create_directory(tree.outside(folder))) {
        made.push_back(folder);
      }
    }
    std::error_code problem;
    std::filesystem::create_symlink(target, tree.outside(link), problem);
    if (!problem) {
      made.emplace_back(link);
    } else if (!std::filesystem::is_symlink(tree.outside(link))) {
      throw std::filesystem::filesystem_error("link", link, problem);
    }
  }
  return made;
}

}  // namespace covey::doctor
