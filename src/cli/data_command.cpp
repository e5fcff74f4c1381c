#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/load_data.h"
#include "cli/load_job.h"
#include "data/suspicions.h"
#include "model/builtins.h"

namespace covey {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMostListed = 10;

Dataset load(const JobOptions& options) {
  const Document document = load_document(options);
  const bool is_site_file = document.find("rounds") == nullptr && document.find("model") == nullptr;
  if (is_site_file) return load_data(parse_site_data(document, options.file), 0);
  const Job job = parse_job(document, options.file, builtin_names());
  return load_data(job.data, job.seed);
}

const Examples& main_split(const Dataset& dataset) {
  return dataset.train.count() > 0 ? dataset.train : dataset.test;
}

const char* type_name(const Dataset& dataset) {
  return main_split(dataset).is_uint8 ? "uint8" : "float32";
}

void print_json(const Dataset& dataset) {
  Json::object_t sizes;
  sizes.reserve(dataset.clients.count());
  // Appended directly: inserting by key would search all the names before it.
  for (int client = 0; client < dataset.clients.count(); ++client) {
    sizes.emplace_back(dataset.clients.name(client), dataset.clients.size(client));
  }
  Json result = {{"clients", dataset.clients.count()},
                 {"examples", dataset.train.count()},
                 {"shape", dataset.shape},
                 {"classes", dataset.classes},
                 {"class_names", dataset.class_names},
                 {"type", type_name(dataset)},
                 {"test_examples", dataset.test.count()}};
  result["sizes"] = std::move(sizes);
  fmt::print("{}\n", result.dump(-1, ' ', false, Json::error_handler_t::replace));
}

// The first few of `count` items, with a mark if there are more.
template <class Describe>
std::string first_few(int count, Describe describe) {
  std::vector<std::string> parts;
  parts.reserve(kMostListed);
  for (int index = 0; index < std::min(count, kMostListed); ++index) parts.push_back(describe(index));
  return printable(join(parts)) + (count > kMostListed ? ", ..." : "");
}

void print_text(const Dataset& dataset) {
  const Clients& clients = dataset.clients;
  const std::vector<std::string>& names = dataset.class_names;
  fmt::print("clients:   {}{}\n", clients.count(),
             dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)");
  fmt::print("examples:  {} to train on, {} to test on\n", dataset.train.count(), dataset.test.count());
  fmt::print("shape:     {}, {}{}\n", to_string(dataset.shape), type_name(dataset),
             main_split(dataset).is_uint8 ? " (divided by 255)" : "");
  const ValueRange range = value_range(dataset, main_split(dataset));
  fmt::print("values:    {:.3g} to {:.3g}, as the model sees them\n", range.low, range.high);
  fmt::print("classes:   {}{}\n", dataset.classes,
             names.empty() ? "" : " (" + first_few(static_cast<int>(names.size()), [&](int index) {
                                    return names[index];
                                  }) + ")");
  if (clients.count() == 0) return;
  std::vector<int> sizes(clients.count());
  for (int client = 0; client < clients.count(); ++client) sizes[client] = clients.size(client);
  std::ranges::sort(sizes);
  fmt::print("sizes:     smallest {}, median {}, largest {}\n", sizes.front(), sizes[sizes.size() / 2],
             sizes.back());
  fmt::print("by client: {}\n", first_few(clients.count(), [&](int client) {
               return fmt::format("{}: {}", clients.name(client), clients.size(client));
             }));
}

}  // namespace

void data_command(const JobOptions& options, bool json) {
  (json ? print_json : print_text)(load(options));
}

}  // namespace covey
