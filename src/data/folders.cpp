#include "data/folders.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace covey {
namespace {

// macOS puts __MACOSX into the archives that it makes, and Office keeps a ~$ file beside an open one.
bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name.starts_with("~$") || name == "__MACOSX";
}

Path without_gz(const Path& path) {
  return lower_case(path.extension().string()) == ".gz" ? path.stem() : path;
}

}  // namespace

bool comes_before(const Path& one, const Path& other) {
  return strverscmp(one.c_str(), other.c_str()) < 0;
}

Listing list_folder(const Path& folder) {
  Listing listing;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem)) {
    if (is_hidden(entry->path().filename())) continue;
    std::error_code broken_link;
    (entry->is_directory(broken_link) ? listing.folders : listing.files).push_back(entry->path());
  }
  if (problem) {
    throw bad_input(
        fmt::format("cannot read the folder {}: {}", printable(folder.string()), problem.message()),
        "check its permissions");
  }
  std::ranges::sort(listing.files, comes_before);
  std::ranges::sort(listing.folders, comes_before);
  return listing;
}

bool is_folder(const Path& path) {
  std::error_code unreachable;
  return std::filesystem::is_directory(path, unreachable);
}

bool is_pattern(const Path& path) {
  std::error_code unreachable;
  return path.string().find_first_of("*?") != std::string::npos &&
         !std::filesystem::exists(path, unreachable);
}

std::vector<Path> expand(const Path& path) {
  if (!is_pattern(path)) return {path};
  // Brackets are more likely to be part of a folder's name than a class of letters.
  std::string pattern;
  for (const char letter : path.string()) {
    if (letter == '[' || letter == '\\') pattern += '\\';
    pattern += letter;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) {
    throw bad_input(fmt::format("no file matches {}", printable(path.string())),
                    "check the pattern; paths in a job are relative to the job file");
  }
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths, comes_before);
  return paths;
}

std::string start_of_file(const Path& path, size_t count) {
  require_readable(path);
  std::string start(count, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return start;
}

std::string split_named_by(const std::string& name) {
  std::string words = lower_case(name);
  std::ranges::replace_if(
      words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  for (const std::string& word : split(words, ' ')) {
    if (word == "train" || word == "training") return "train";
    if (word == "test" || word == "testing") return "test";
    if (word == "val" || word == "valid" || word == "validation") return "val";
  }
  return "";
}

std::string extension_of(const Path& path) {
  return lower_case(without_gz(path).extension().string());
}

std::string stem_of(const Path& path) {
  return without_gz(path).stem();
}

bool has_extension(const Path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, extension_of(path)) > 0;
}

bool is_note(const Path& path) {
  const std::string name = lower_case(path.filename().string());
  const auto starts = [&](const char* word) { return name.starts_with(word); };
  return has_extension(path, {".md", ".rst", ".pdf", ".html", ".names", ".py", ".r", ".sh", ".ipynb", ".yaml",
                              ".yml"}) ||
         std::ranges::any_of(
             std::array{"readme", "license", "licence", "copying", "citation", "thumbs.db", "desktop.ini"},
             starts);
}

void warn_of_skipped(std::vector<Path> paths, const char* reason) {
  std::erase_if(paths, is_note);
  if (paths.empty()) return;
  const Path folder = paths[0].parent_path();
  std::vector<std::string> names(paths.size());
  std::ranges::transform(paths, names.begin(),
                         [&](const Path& path) { return path.lexically_relative(folder).string(); });
  log::warning(fmt::format("{}: skipped {}, {}", printable(folder.string()), first_few(names), reason));
}

bool is_workbook(const Path& path) {
  return has_extension(path, {".xlsx", ".xlsm"});
}

bool is_parquet(const Path& path) {
  return has_extension(path, {".parquet", ".parq", ".pq"});
}

bool is_nifti(const Path& path) {
  return extension_of(path) == ".nii";
}

bool has_image_name(const Path& path) {
  return is_nifti(path) ||
         has_extension(path, {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".webp", ".bmp"});
}

bool holds_images(const Path& folder) {
  const Listing listing = list_folder(folder);
  return std::ranges::any_of(listing.files, has_image_name) ||
         std::ranges::any_of(listing.folders, [](const Path& inner) {
           return std::ranges::any_of(list_folder(inner).files, has_image_name);
         });
}

std::vector<std::string> client_names(const std::vector<Path>& paths) {
  for (const bool by_folder : {false, true}) {
    std::vector<std::string> names;
    names.reserve(paths.size());
    for (const Path& path : paths)
      names.push_back(by_folder ? path.parent_path().filename().string() : stem_of(path));
    if (std::set(names.begin(), names.end()).size() == names.size()) return names;
  }
  throw bad_input(
      fmt::format(
          "each file is a client, but neither the names nor the folders of {} and the others all differ",
          printable(paths[0].string())),
      "list each file once, and give each a name of its own");
}

}  // namespace covey
