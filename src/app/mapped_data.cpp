#include "app/mapped_data.h"

#include "app/data_cache.h"
#include "app/python_converter.h"
#include "app/stored_data.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/recognise.h"

namespace covey {
namespace {

using nlohmann::json;

// An array may be held twice while it is converted, and training needs room too.
int64_t most_bytes_in_memory() {
  const std::string stated = value_of(own_environment(), "COVEY_DATA_MEMORY");
  if (stated.empty()) return std::max(available_memory_bytes() / 4, 16 * kMiB);
  if (const std::optional<int64_t> bytes = parse_bytes(stated)) return *bytes;
  throw bad_input(fmt::format("COVEY_DATA_MEMORY: expected a size, found {}", in_quotes(stated)),
                  "write, for example, 4GiB");
}

void add_all_under(const Path& path, std::vector<std::string>& found) {
  found.push_back(path);
  if (!is_folder(path)) return;
  const Listing listing = list_folder(path);
  found.insert(found.end(), listing.files.begin(), listing.files.end());
  for (const Path& inner : listing.folders) add_all_under(inner, found);
}

void for_each_source(const DataSpec& spec,
                     const std::function<void(const Path&, const char* role, const SplitSpec&)>& take) {
  for (const auto& [role, split] :
       {std::pair("train", spec.skips_training ? std::nullopt : spec.train), {"test", spec.test}}) {
    if (!split) continue;
    for (const Path& path :
         split->paths.empty() ? std::vector{split->x, split->y, split->client_ids} : split->paths)
      take(path, role, *split);
  }
}

std::vector<std::string> source_files(const DataSpec& spec, Converter& converter) {
  std::vector<std::string> found{"/proc/self/exe"};
  for_each_source(spec, [&](const Path& path, const char* role, const SplitSpec& split) {
    for (const Path& each :
         names_function(path) ? std::vector{converter.call_function(path, role, split.split)} : expand(path))
      add_all_under(each, found);
  });
  return found;
}

bool is_on_disk(const Examples& examples) {
  return !examples.values.file().empty() || !examples.targets.file().empty() ||
         !examples.scans.values.file().empty() ||
         std::ranges::any_of(examples.named, [](const auto& entry) { return !entry.second.file().empty(); });
}

// With those that its tables list.
json stamps_with_listed(std::vector<std::string> files, const json& listed) {
  files.insert(files.end(), listed.begin(), listed.end());
  return stamps_of(files);
}

std::optional<LoadedData> map_if_current(const Path& file, const std::vector<std::string>& sources) {
  const json index = json::from_cbor(read_file(file), true, false);
  if (!index.is_object() || index.at("stamps") != stamps_with_listed(sources, index.at("listed")))
    return std::nullopt;
  try {
    return map_stored_data(index.at("data"));
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Once a source has changed, all that was made of it goes. A process that has it mapped keeps its pages.
void clear_if_stale(const Path& entry, bool is_stale) {
  for (const Path& file : list_folder(entry).files) {
    if (file.extension() == kPartialSuffix || (is_stale && file.filename() != "lock"))
      std::filesystem::remove(file);
  }
}

}  // namespace

LoadedData read_or_map_splits(const DataSpec& spec) {
  const json terms = reading_terms(spec);
  std::string sources;
  for_each_source(spec, [&](const Path& path, const char* /*role*/, const SplitSpec& /*split*/) {
    sources += path.string();
  });
  const Path entry = cache_entry("mapped", sources);
  const Path index_file = entry / fmt::format("{:016x}.index", checksum_of(json_text(terms)));
  PythonConverter converter(spec);
  // Every process takes the functions' locks first, and in one order, so that no two wait for each other.
  std::map<Path, std::pair<const char*, std::string>> functions;
  for_each_source(spec, [&](const Path& path, const char* role, const SplitSpec& split) {
    if (names_function(path) && !split.is_list) functions[path] = {role, split.split};
  });
  for (const auto& [path, split] : functions) converter.call_function(path, split.first, split.second);
  std::unique_ptr<File> held;
  if (std::error_code absent; !entry.empty() && std::filesystem::exists(entry, absent)) {
    held = hold_cache_entry(entry);
    const bool was_made = std::filesystem::exists(index_file);
    if (std::optional<LoadedData> mapped =
            was_made ? map_if_current(index_file, source_files(spec, converter)) : std::nullopt)
      return std::move(*mapped);
    clear_if_stale(entry, was_made);
  }
  json stamps;
  std::optional<DiskBacking> backing(std::in_place, entry, most_bytes_in_memory(), [&] {
    if (!held) held = hold_cache_entry(entry);
    stamps = stamps_of(source_files(spec, converter));
  });
  LoadedData loaded = read_splits(spec, converter);
  backing.reset();
  if (spec.ignores_labels || (!is_on_disk(loaded.dataset.train) && !is_on_disk(loaded.dataset.test)))
    return loaded;
  json listed = json::array();
  for (const std::optional<Reading>* reading : {&loaded.train, &loaded.test}) {
    for (const std::string& file : *reading ? (*reading)->listed_files : std::vector<std::string>())
      listed.push_back(file);
  }
  stamps.update(stamps_of(listed));
  const std::vector<uint8_t> index =
      json::to_cbor({{"stamps", stamps}, {"listed", listed}, {"data", store_data(loaded, entry)}});
  write_atomically(index_file, {reinterpret_cast<const char*>(index.data()), index.size()});
  log::note(
      fmt::format("the data is too large for memory, so a prepared copy is kept in {}", entry.string()));
  return loaded;
}

}  // namespace covey
