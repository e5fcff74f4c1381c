#include "doctor/lasting_fix.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "doctor/link_folders.h"
#include "doctor/nvidia_files.h"
#include "doctor/version.h"

namespace covey::doctor {

NLOHMANN_JSON_SERIALIZE_ENUM(Change::Kind, {{Change::Kind::Set, "set"},
                                            {Change::Kind::Prepend, "prepend"},
                                            {Change::Kind::Remove, "remove"},
                                            {Change::Kind::Flag, "flag"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Change, kind, variable, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LastingFix::AtImport, libraries, changes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LastingFix, modules, links, folders, only_for)

namespace {

constexpr int kFixFormat = 1;
constexpr const char* kRecordName = "covey-fix.json";
constexpr const char* kScriptName = "covey-fix.py";
constexpr const char* kHookName = "covey-fix.pth";

constexpr const char* kFixScript =
#include "doctor_fix.inc"
    ;

// Not an import, which would leave bytecode behind. Python runs this line where `sitedir` is its folder.
constexpr const char* kHookLine =
    "import os, sys; (lambda path: os.path.exists(path) and (lambda file: exec(compile((file.read(), "
    "file.close())[0], path, 'exec'), "
    "{'__file__': path, '__name__': 'covey-fix'}))(open(path, "
    "'rb')))(os.path.join(sys._getframe(1).f_locals['sitedir'], 'covey-fix.py'))\n";

std::optional<LastingFix> parse_fix(const std::string& text) {
  const auto is_shallow = [](int depth, auto /*event*/, const auto& /*value*/) {
    return depth < 8 ? true : throw bad_input("too deep", "");
  };
  try {
    const auto record = nlohmann::json::parse(text, is_shallow);
    if (record.at("format") == kFixFormat) return record.get<LastingFix>();
  } catch (const std::exception&) {
    // The caller says what that means.
  }
  return std::nullopt;
}

bool is_in_links_folder(const Path& path, const Path& site) {
  return (path.lexically_normal() / "").string().starts_with((site / kFixLinksName / "").string());
}

void refuse_later_record(const Tree& tree, const Path& site) {
  if (Version::after(tree.text(site / kRecordName), "\"format\"").part(0) <= kFixFormat) return;
  throw bad_input(fmt::format("{} is from a later release of Covey", (site / kRecordName).string()),
                  "use that release");
}

}  // namespace

LastingFix read_fix(const Tree& tree, const Path& site) {
  if (site.empty() || !tree.exists(site / kRecordName)) return {};
  std::optional<LastingFix> fix = parse_fix(tree.text(site / kRecordName));
  if (!fix) tree.note(site / kRecordName, "is damaged, or from a later release of Covey");
  // A fix makes links only for NVIDIA's libraries and in its own folder, so the record cannot name any other
  // file to make or remove.
  if (fix) {
    std::erase_if(fix->links, [&](const auto& link) {
      return link.second.empty() || (part_of(link.first).empty() && !is_in_links_folder(link.first, site));
    });
  }
  if (fix && !(tree.exists(site / kHookName) && tree.exists(site / kScriptName))) fix->modules.clear();
  return fix.value_or(LastingFix());
}

std::vector<Path> write_fix(const Tree& tree, const Path& site, LastingFix fix) try {
  refuse_later_record(tree, site);
  std::vector<Path> made;
  Path folder = "/";
  for (const Path& name : site.relative_path()) {
    if (tree.exists(folder /= name)) continue;
    std::filesystem::create_directory(tree.outside(folder));
    fix.folders.push_back(made.emplace_back(folder));
  }
  nlohmann::json record = fix;
  record["format"] = kFixFormat;
  // The record first and the hook last, so that a fix that is cut short does nothing and can be undone.
  for (const auto& [name, text] :
       {std::pair(kRecordName, record.dump(2) + "\n"), std::pair(kScriptName, std::string(kFixScript)),
        std::pair(kHookName, std::string(kHookLine))}) {
    const Path file = tree.outside(made.emplace_back(site / name));
    // A link left at the temporary name would be written through.
    std::filesystem::remove(file.string() + kPartialSuffix);
    write_atomically(file, text);
  }
  std::ranges::copy(make_links(tree, fix.links), std::back_inserter(made));
  return made;
} catch (const std::filesystem::filesystem_error& problem) {
  throw failure(fmt::format("cannot change {}: {}", problem.path1().string(), problem.code().message()),
                "run this as the environment's owner, or use `covey exec`, which leaves it as it is");
}

std::vector<Path> remove_fix(const Tree& tree, const Path& site) {
  if (site.empty() || !tree.exists(site / kRecordName)) return {};
  refuse_later_record(tree, site);
  LastingFix fix = read_fix(tree, site);
  std::vector<Path> removed;
  std::error_code kept;
  for (const auto& [link, target] : fix.links) {
    const bool is_ours = tree.is_folder(Path(link).parent_path()) &&
                         std::filesystem::read_symlink(tree.outside(link), kept) == target;
    if (!is_ours || !std::filesystem::remove(tree.outside(link))) continue;
    removed.emplace_back(link);
    for (Path folder = Path(link).parent_path();
         is_in_links_folder(folder, site) && rmdir(tree.outside(folder).c_str()) == 0;
         folder = folder.parent_path()) {
      removed.push_back(folder);
    }
  }
  for (const char* name : {kHookName, kScriptName, kRecordName}) {
    if (std::filesystem::remove(tree.outside(site / name))) removed.push_back(site / name);
  }
  // A folder that has since been filled stays.
  std::ranges::reverse(fix.folders);
  for (const std::string& folder : fix.folders) {
    if (site.string().starts_with(folder) && rmdir(tree.outside(folder).c_str()) == 0) {
      removed.emplace_back(folder);
    }
  }
  return removed;
}

}  // namespace covey::doctor
