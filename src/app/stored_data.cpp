#include "app/stored_data.h"

#include <fmt/core.h>

#include "base/checksum.h"
#include "base/error.h"

namespace covey {
namespace {

using nlohmann::json;

// Each struct's members, in a structured binding, so that a new member cannot be forgotten here.
auto members(Field& field) {
  auto& [name, index] = field;
  return std::tie(name, index);
}
auto members(Fields& fields) {
  auto& [features, labels, client, unused] = fields;
  return std::tie(features, labels, client, unused);
}
auto members(TableForm& form) {
  auto& [delimiter, decimal, has_header, width, title_rows, is_converted] = form;
  return std::tie(delimiter, decimal, has_header, width, title_rows, is_converted);
}
auto members(Reading& reading) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r] = reading;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r);
}
auto members(NamedArray& array) {
  auto& [key, shape, is_integer, is_uint8, low, high, first] = array;
  return std::tie(key, shape, is_integer, is_uint8, low, high, first);
}
auto members(ScanLayout& scan) {
  auto& [name, own_sides, sides, first, marked, file_axes] = scan;
  return std::tie(name, own_sides, sides, first, marked, file_axes);
}
auto members(Scans& scans) {
  auto& [patch, foreground, voxel_bytes, all, values, masks] = scans;
  return std::tie(patch, foreground, voxel_bytes, all, values, masks);
}
auto members(Examples& examples) {
  auto& [is_uint8, example_bytes, values, labels, targets, named, scans] = examples;
  return std::tie(is_uint8, example_bytes, values, labels, targets, named, scans);
}
auto members(Dataset& dataset) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u] = dataset;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u);
}
auto members(SplitSpec& split) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r] = split;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r);
}
auto members(TextSpec& text) {
  auto& [by_words, length, most_tokens, vocabulary] = text;
  return std::tie(by_words, length, most_tokens, vocabulary);
}
auto members(SyntheticSpec& synthetic) {
  auto& [shape, classes, clients, examples, test] = synthetic;
  return std::tie(shape, classes, clients, examples, test);
}
auto members(PartitionSpec& partition) {
  auto& [kind, clients, alpha, shards] = partition;
  return std::tie(kind, clients, alpha, shards);
}
auto members(TransformSpec& transform) {
  auto& [crop, random_crop, pad, flip, fill, patch, foreground] = transform;
  return std::tie(crop, random_crop, pad, flip, fill, patch, foreground);
}
auto members(ClientList& list) {
  auto& [count, names] = list;
  return std::tie(count, names);
}
auto members(DataSpec& spec) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, aa, ab, ac, ad, ae, af,
         ag] = spec;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, aa, ab, ac,
                  ad, ae, af, ag);
}

template <class T>
concept HasMembers = requires(T& value) {
  members(value);
};

enum class Direction { Store, Load };

// Takes values to a description, or back from one.
class Transfer {
 public:
  // Arrays are stored in the folder.
  explicit Transfer(Direction direction, Path folder = {})
      : direction_(direction), folder_(std::move(folder)) {}

  template <class T>
  void operator()(T& value, json& stored) const {
    if constexpr (HasMembers<T>) {
      size_t place = 0;
      std::apply([&](auto&... each) { ((*this)(each, stored[place++]), ...); }, members(value));
    } else if (writes()) {
      stored = value;
    } else {
      value = stored.get<T>();
    }
  }

  template <class T>
  void operator()(std::optional<T>& value, json& stored) const {
    if (!writes() && !stored.is_null()) value.emplace();
    if (value) (*this)(*value, stored);
  }

  template <HasMembers T>
  void operator()(std::vector<T>& items, json& stored) const {
    if (!writes()) items.resize(stored.size());
    for (size_t place = 0; place < items.size(); ++place) (*this)(items[place], stored[place]);
  }

  template <class T>
  void operator()(LargeArray<T>& items, json& stored) const {
    if (writes() && !items.empty()) {
      const Path file = folder_ / fmt::format("{:016x}.array", checksum_of(items));
      items.keep_as(file);
      stored = {file, items.size()};
    }
    if (stored.is_null()) return;
    items = LargeArray<T>(Storage::mapping_of(stored[0].get<std::string>()));
    if (items.size() != stored[1].get<size_t>())
      throw bad_input(stored[0].get<std::string>() + " is cut short", "remove it");
  }

  void operator()(std::map<std::string, LargeArray<float>>& named, json& stored) const {
    if (stored.is_null()) stored = json::object();
    for (const auto& entry : stored.items()) named[entry.key()];
    for (auto& [key, items] : named) (*this)(items, stored[key]);
  }

  void operator()(std::vector<int32_t>& numbers, json& stored) const {
    LargeArray<int32_t> items = numbers;
    (*this)(items, stored);
    numbers.assign(items.begin(), items.end());
  }

  void operator()(Clients& clients, json& stored) const {
    std::vector<int32_t> owners;
    std::vector<std::string> names;
    for (int client = 0; client < clients.count(); ++client) {
      names.push_back(clients.name(client));
      for (const int32_t example : clients.examples(client)) {
        owners.resize(std::max<size_t>(owners.size(), example + 1));
        owners[example] = client;
      }
    }
    (*this)(owners, stored[0]);
    (*this)(names, stored[1]);
    if (!writes()) clients = Clients(owners, static_cast<int>(names.size()), names);
  }

  void operator()(LoadedData& loaded, json& stored) const {
    std::string guessed = loaded.guessed.to_yaml();
    (*this)(loaded.dataset, stored[0]);
    (*this)(loaded.train, stored[1]);
    (*this)(loaded.test, stored[2]);
    (*this)(guessed, stored[3]);
    if (!writes()) loaded.guessed = parse_document(guessed, "the cached data");
  }

 private:
  bool writes() const { return direction_ == Direction::Store; }

  Direction direction_;
  Path folder_;
};

}  // namespace

json store_data(LoadedData& loaded, const Path& folder) {
  json description;
  Transfer{Direction::Store, folder}(loaded, description);
  return description;
}

LoadedData map_stored_data(const json& description) {
  LoadedData loaded;
  json stored = description;
  Transfer{Direction::Load}(loaded, stored);
  return loaded;
}

json reading_terms(DataSpec spec) {
  // What only acts later, so that a change to it needs no new copy.
  if (spec.partition) spec.partition.emplace();
  if (spec.site) spec.site = 0;
  spec.mean = spec.deviation = {};
  spec.clients = {};
  spec.transform = {
      .crop = {}, .fill = {}, .patch = spec.transform.patch, .foreground = spec.transform.foreground};
  json terms;
  Transfer{Direction::Store}(spec, terms);
  return terms;
}

}  // namespace covey
