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

Path PythonConverter::call_function(const Path& named, const std::string& role, const std::string& split) {
  const std::string whole = named.string();
  const size_t colon = whole.rfind(".py:") + 3;
  const json request{{"kind", "function"},
                     {"file", whole.substr(0, colon)},
                     {"function", whole.substr(colon + 1)},
                     {"role", role},
                     {"split", split}};
  require_readable(whole.substr(0, colon));
  const Path entry = cache_entry("function", json_text(request));
  const Path folder = entry.empty() ? entry : entry / "result";
  if (!entry.empty()) {
    if (held_.contains(entry)) return folder;
    held_[entry] = hold_cache_entry(entry);
    if (is_current_result(folder)) {
      log::note(fmt::format("data.{} is what {} gave before; to call it again, remove {}", role,
                            printable(named.filename().string()), entry.string()));
      return folder;
    }
    std::filesystem::remove_all(folder);
  }
  log::note(fmt::format("running {} with {}", printable(whole), chosen_python()));
  Path result = convert(request, folder);
  stamp_result(result);
  return result;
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
