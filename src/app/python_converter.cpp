#include "app/python_converter.h"

#include "app/data_cache.h"
#include "app/run_python.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using nlohmann::json;

// Python lists them, and Covey adds their stamps once all is written.
constexpr const char* kListedSources = "sources.json";
constexpr const char* kStampedSources = "stamps.json";

std::string folder_of_split(const std::string& role, const std::string& split) {
  return fmt::format("{}-{:016x}", role, checksum_of(split));
}

// Only checksums, since a variable may hold a password.
json variables_now(const std::vector<std::string>& names) {
  const Environment environment = own_environment();
  json sums = json::object();
  for (const std::string& name : names)
    sums[name] = environment.contains(name) ? checksum_of(environment.at(name)) : 0;
  return sums;
}

bool is_current_result(const Path& folder) {
  if (!std::filesystem::exists(folder / kStampedSources)) return false;
  const json stamped = json::parse(read_file(folder / kStampedSources), nullptr, false);
  return stamped.is_object() && are_current(stamped.value("files", json())) &&
         variables_now(stamped.at("names")) == stamped.at("variables");
}

void stamp_result(const Path& folder) {
  const json listed = json::parse(read_file(folder / kListedSources));
  std::vector<std::string> files = listed.at("files");
  files.emplace_back("/proc/self/exe");
  write_atomically(folder / kStampedSources,
                   json_text(json{{"files", stamps_of(files)},
                                  {"names", listed.at("variables")},
                                  {"variables", variables_now(listed.at("variables"))}}));
}

}  // namespace

Path PythonConverter::convert(const json& request, const Path& out) {
  std::optional<TemporaryFolder> own;
  const Path work = (out.empty() ? work_ : own).emplace().path();
  Path folder = out.empty() ? work / "out" : out;
  make_folder(folder);
  write_atomically(work / "request.json", json_text(request));
  const std::string python = chosen_python();
  const int status = run_program({python, "-B", write_script(work), "data", work / "request.json", folder},
                                 "set COVEY_PYTHON to a Python 3, which reads this kind of data");
  if (status == 0) return folder;
  if (!out.empty()) std::filesystem::remove_all(out);
  if (const Path explanation = work / "request.json.error"; std::filesystem::exists(explanation)) {
    const std::vector<std::string> lines = split(read_file(explanation, kMiB), '\n');
    throw bad_input(printable(lines.front()), printable(lines.back()));
  }
  throw bad_input(fmt::format("reading the data gave no result: {} ended with status {}", python, status),
                  "read it in that Python yourself, to see whether it crashes or runs out of memory");
}

// With a folder for each of the job's splits that names it.
Path PythonConverter::result_of(const Path& named) {
  const std::string whole = named.string();
  const size_t colon = whole.rfind(".py:") + 3;
  require_readable(whole.substr(0, colon));
  json splits = json::object();
  for (const auto& [role, split] :
       {std::pair("train", spec_.skips_training ? std::nullopt : spec_.train), {"test", spec_.test}}) {
    if (split && split->paths == std::vector{named})
      splits[folder_of_split(role, split->split)] = {role, split->split};
  }
  const Path entry = cache_entry("function", whole);
  if (entry.empty() && !uncached_) uncached_.emplace();
  Path folder = entry.empty() ? uncached_.value().path() / std::to_string(results_.size()) : entry / "result";
  if (!entry.empty()) held_.push_back(hold_cache_entry(entry));
  const auto is_there = [&](const auto& split) { return std::filesystem::exists(folder / split.first); };
  if (is_current_result(folder) && std::ranges::all_of(splits.get_ref<const json::object_t&>(), is_there)) {
    log::note(fmt::format("the data is what {} gave before; to call it again, remove {}",
                          printable(named.filename().string()), entry.string()));
    return folder;
  }
  std::filesystem::remove_all(folder);
  log::note(fmt::format("running {} with {}", printable(whole), chosen_python()));
  convert({{"kind", "function"},
           {"file", whole.substr(0, colon)},
           {"function", whole.substr(colon + 1)},
           {"splits", splits}},
          folder);
  stamp_result(folder);
  return folder;
}

Path PythonConverter::call_function(const Path& named, const std::string& role, const std::string& split) {
  if (!results_.contains(named)) results_.emplace(named, result_of(named));
  return results_.at(named) / folder_of_split(role, split);
}

Path PythonConverter::read_tables(const std::vector<Path>& files, const std::string& role,
                                  const std::string& sheet) {
  return convert({{"kind", "tables"}, {"files", files}, {"role", role}, {"sheet", sheet}});
}

Path PythonConverter::read_volumes(const std::vector<std::vector<Path>>& images,
                                   const std::vector<Path>& masks) {
  return convert({{"kind", "volumes"}, {"images", images}, {"masks", masks}});
}

}  // namespace covey
