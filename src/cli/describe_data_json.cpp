#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/describe_data.h"
#include "data/class_spread.h"
#include "data/table/rows.h"

namespace covey {
namespace {

using Json = nlohmann::ordered_json;

// Appended directly: inserting by key would search all the names before it.
template <class Describe>
Json by_client(const Clients& clients, Describe describe) {
  Json::object_t entries;
  entries.reserve(clients.count());
  for (int client = 0; client < clients.count(); ++client) {
    entries.emplace_back(clients.name(client), describe(client));
  }
  return entries;
}

Json sizes_of(const Clients& clients) {
  return by_client(clients, [&](int client) { return clients.size(client); });
}

Json describe(const Reading& reading) {
  const Fields& fields = reading.fields;
  Json result = {{"format", reading.format}, {"files", reading.files}};
  if (!reading.split.empty()) result["split"] = reading.split;
  for (const Field& field : fields.features) result["features"].push_back(field.name);
  for (const Field& field : fields.labels) result["label"].push_back(field.name);
  if (fields.client) result["client"] = fields.client->name;
  if (!reading.categories.empty()) result["categories"] = reading.categories;
  if (reading.divisor != 0) result["divisor"] = reading.divisor;
  if (!fields.unused.empty()) result["unused"] = fields.unused;
  if (reading.format == "images") {
    result["skipped_files"] = reading.skipped_files;
    result["resized"] = reading.resized;
  }
  if (!reading.table) return result;
  result["delimiter"] = delimiter_name(reading.table->delimiter);
  result["decimal"] = reading.table->decimal == '.' ? "point" : "comma";
  result["header"] = reading.table->has_header;
  result["title_rows"] = reading.table->title_rows;
  result["dropped_rows"] = reading.dropped;
  result["filled"] = reading.filled;
  result["fill_values"] = reading.fill_values;
  return result;
}

}  // namespace

std::string describe_as_json(const LoadedData& loaded) {
  const Dataset& dataset = loaded.dataset;
  Json result = {
      {"clients", dataset.clients.count()},
      {"examples", dataset.train.count()},
      {"shape", dataset.shape},
      {"classes", dataset.classes},
      {"class_names", dataset.class_names},
      {"targets", dataset.target_width},
      {"type", (dataset.train.count() > 0 ? dataset.train : dataset.test).is_uint8 ? "uint8" : "float32"},
      {"mean", dataset.mean},
      {"std", dataset.deviation},
      {"test_examples", dataset.test.count()},
      {"test_clients", dataset.test_clients.count()}};
  if (dataset.tokens > 0) result["tokens"] = dataset.tokens;
  if (loaded.train) result["train"] = describe(*loaded.train);
  if (loaded.test) result["test"] = describe(*loaded.test);
  result["sizes"] = sizes_of(dataset.clients);
  result["test_sizes"] = sizes_of(dataset.test_clients);
  if (dataset.has_class_labels() && dataset.clients.count() > 0) {
    const ClassSpread spread = class_spread(dataset);
    result["class_sizes"] = spread.totals;
    result["classes_by_client"] = by_client(dataset.clients, [&](int client) {
      Json::object_t counts;
      for (const auto& [label, count] : spread.by_client[client]) {
        counts.emplace_back(std::to_string(label), count);
      }
      return counts;
    });
  }
  return json_text(result) + "\n";
}

}  // namespace covey
