#include <fmt/core.h>
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "base/units.h"
#include "cli/describe_data.h"
#include "data/class_spread.h"
#include "data/suspicions.h"
#include "data/table/rows.h"
#include "job/job_key.h"

namespace covey {
namespace {

constexpr int kMostRows = 10;
constexpr int kMostColumns = 12;

std::string line(const std::string& title, const std::string& text) {
  return fmt::format("{:<11}{}\n", title.empty() ? "" : title + ":", text);
}

std::string names_of(const std::vector<Field>& fields) {
  Words names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back(field.name);
  return first_few(names);
}

std::string describe_missing(const Reading& reading) {
  if (reading.dropped > 0) return line("  missing", format_count(reading.dropped, "row") + " dropped");
  Words parts;
  for (size_t feature = 0; feature < reading.filled.size(); ++feature) {
    if (reading.filled[feature] == 0) continue;
    parts.push_back(fmt::format("{} in '{}' as {:.4g}", reading.filled[feature],
                                reading.fields.features[feature].name, reading.fill_values[feature]));
  }
  if (parts.empty()) return "";
  const int64_t total = std::accumulate(reading.filled.begin(), reading.filled.end(), int64_t{0});
  return line("  missing", fmt::format("{} filled: {}", format_count(total, "value"), first_few(parts)));
}

std::string describe(const std::string& role, const Reading& reading) {
  Words facts{reading.format, format_count(reading.files, "file")};
  if (!reading.split.empty()) facts.push_back("split " + in_quotes(reading.split));
  if (reading.divisor != 0) facts.push_back(fmt::format("16 bits divided by {}", reading.divisor));
  if (reading.resized > 0) facts.push_back(fmt::format("{} scaled to data.shape", reading.resized));
  if (reading.skipped_files > 0) {
    facts.push_back(format_count(reading.skipped_files, "other file") + " skipped");
  }
  if (const std::optional<TableForm>& table = reading.table) {
    if (!table->is_converted) facts.push_back(delimiter_name(table->delimiter) + " as the delimiter");
    if (table->decimal == ',') facts.emplace_back("decimal commas");
    facts.emplace_back(table->has_header ? "a header" : "no header");
    if (table->title_rows > 0) facts.push_back(format_count(table->title_rows, "title row") + " skipped");
  }
  std::string text = line(role, join(facts));
  const Fields& fields = reading.fields;
  if (!fields.features.empty()) text += line("  inputs", names_of(fields.features));
  for (const auto& [name, values] : reading.categories) {
    text += line("  one-hot", fmt::format("{}: {}", printable(name), first_few(values)));
  }
  if (!fields.labels.empty()) text += line("  label", names_of(fields.labels));
  if (fields.client) text += line("  client", printable(fields.client->name));
  if (!fields.unused.empty()) text += line("  unused", first_few(fields.unused));
  return text + describe_missing(reading);
}

std::string describe_examples(const Dataset& dataset) {
  const Examples& examples = dataset.train.count() > 0 ? dataset.train : dataset.test;
  const ValueRange range = value_range(dataset, examples);
  std::string text = line(
      "examples", fmt::format("{} to train on, {} to test on", dataset.train.count(), dataset.test.count()));
  text += line("shape",
               to_string(dataset.shape) + (examples.is_uint8 ? ", uint8 (divided by 255)" : ", float32"));
  text += line("values", fmt::format("{:.3g} to {:.3g}, after mean and std", range.low, range.high));
  if (dataset.tokens > 0)
    text += line("tokens", std::to_string(dataset.tokens) + ", with padding, unknown, start and end");
  for (const NamedArray& array : dataset.arrays) {
    text += line("array", fmt::format("{}, {}, from {:.3g} to {:.3g}", printable(array.key),
                                      to_string(array.shape), array.low, array.high));
  }
  if (!dataset.has_labels) return text;
  if (dataset.target_width > 1 && dataset.has_class_targets)
    text += line("labels", to_string(dataset.label_shape) + " for each example");
  if (dataset.classes > 0) {
    return text + line("classes",
                       std::to_string(dataset.classes) +
                           (dataset.class_names.empty() ? "" : " (" + first_few(dataset.class_names) + ")"));
  }
  const auto [low, high] = std::ranges::minmax(examples.targets);
  return text + line("targets", fmt::format("{} for each example, from {:.3g} to {:.3g}",
                                            dataset.target_width, low, high));
}

std::string describe_sizes(const Clients& clients) {
  const Quantiles<int> quantiles = size_quantiles(clients);
  return fmt::format("smallest {}, median {}, largest {}", quantiles.least, quantiles.median, quantiles.most);
}

// The first column is aligned left, and the others right.
std::string aligned(const std::vector<Words>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Words& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const Words& row : rows) {
    text += fmt::format("  {:<{}}", row[0], row.size() == 1 ? 0 : widths[0]);
    for (size_t column = 1; column < row.size(); ++column) {
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += '\n';
  }
  return text;
}

// The examples of each class at each client, as far as they fit a screen.
std::string client_table(const Dataset& dataset, const ClassSpread& spread) {
  const Clients& clients = dataset.clients;
  const int shown = std::min(dataset.has_class_labels() ? dataset.classes : 0, kMostColumns);
  std::vector<Words> rows{{"client", "examples"}};
  for (int label = 0; label < shown; ++label) {
    rows[0].push_back(label < std::ssize(dataset.class_names) ? printable(dataset.class_names[label])
                                                              : std::to_string(label));
  }
  if (dataset.has_class_labels() && shown < dataset.classes) rows[0].emplace_back("...");
  for (int client = 0; client < std::min(clients.count(), kMostRows); ++client) {
    rows.push_back({printable(clients.name(client)), std::to_string(clients.size(client))});
    for (int label = 0; label < shown; ++label) {
      const std::map<int32_t, int>& counts = spread.by_client[client];
      rows.back().push_back(std::to_string(counts.contains(label) ? counts.at(label) : 0));
    }
  }
  if (clients.count() > kMostRows) rows.push_back({"..."});
  rows.push_back({"all", std::to_string(dataset.train.count())});
  for (int label = 0; label < shown; ++label) rows.back().push_back(std::to_string(spread.totals[label]));
  return "by client:\n" + aligned(rows);
}

std::string describe_spread(const Dataset& dataset) {
  if (!dataset.has_class_labels()) return client_table(dataset, {});
  const ClassSpread spread = class_spread(dataset);
  const Quantiles<int>& held = spread.classes_held;
  const Quantiles<double>& share = spread.largest_share;
  const std::string counts = held.least == held.most
                                 ? std::to_string(held.most)
                                 : fmt::format("{} to {} (median {})", held.least, held.most, held.median);
  return line("spread", fmt::format("a client has {} of the classes", counts)) +
         line("", fmt::format("its largest class is {:.0f}% to {:.0f}% of its examples (median {:.0f}%)",
                              100 * share.least, 100 * share.most, 100 * share.median)) +
         client_table(dataset, spread);
}

}  // namespace

std::string describe_as_text(const LoadedData& loaded) {
  const Dataset& dataset = loaded.dataset;
  std::string text;
  if (loaded.train) text += describe("train", *loaded.train);
  if (loaded.test) text += describe("test", *loaded.test);
  text += describe_examples(dataset);
  text += line("clients", std::to_string(dataset.clients.count()) +
                              (dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)") +
                              (dataset.test_clients.count() == 0
                                   ? ""
                                   : fmt::format(", and {} in the test data", dataset.test_clients.count())));
  if (dataset.clients.count() == 0) return text;
  return text + line("sizes", describe_sizes(dataset.clients)) + describe_spread(dataset);
}

}  // namespace covey
