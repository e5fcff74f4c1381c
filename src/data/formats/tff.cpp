#include <algorithm>
#include <cmath>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/formats/formats.h"
#include "data/formats/sqlite_file.h"
#include "data/formats/tf_example.h"
#include "data/gather.h"
#include "data/text/texts.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;
using Counts = std::map<std::string, int64_t, std::less<>>;

constexpr const char* kSchemaHint =
    "Covey reads the databases of TensorFlow Federated; export other tables as CSV";

template <class Map>
Words keys_of(const Map& map) {
  Words keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

std::string choose_split(const Counts& counts, const SplitSource& source, const std::string& file) {
  const Words all = keys_of(counts);
  if (all.empty()) {
    throw bad_input(fmt::format("{} holds no examples", file), "check that this is the file you meant");
  }
  if (counts.contains(source.split)) return source.split;
  if (source.split.empty()) {
    if (source.training != nullptr && source.training->split.ends_with("train")) {
      const std::string& trained = source.training->split;
      std::string sibling = trained.substr(0, trained.rfind("train")) + "test";
      if (counts.contains(sibling)) return sibling;
    }
    Words fitting = all;
    std::erase_if(fitting, [&](const std::string& name) { return !name.ends_with(source.role); });
    if (fitting.size() == 1) return fitting[0];
    if (all.size() == 1 && !all[0].ends_with("train") && !all[0].ends_with("test")) return all[0];
  }
  throw bad_input(
      fmt::format("{} has {}; its splits are {}", file,
                  source.split.empty() ? "no split that is plainly the one for " + source.role
                                       : "no split " + in_quotes(source.split),
                  first_few(all)),
      fmt::format("name one, as in {}: {{path: FILE, split: {}}}", source.role, printable(all[0])));
}

Fields choose_fields(const TfExample& example, const SplitSource& source, const std::string& file) {
  Fields fields;
  if (source.training != nullptr && source.training->format == "tff") fields = source.training->fields;
  Words left = keys_of(example);
  const auto choose = [&](std::vector<Field>& chosen, const Words& stated, const Words& usual,
                          const char* key) {
    if (!stated.empty()) chosen.clear();
    for (const std::string& name : stated) chosen.push_back({name});
    const auto found = std::ranges::find_first_of(usual, left);
    if (chosen.empty() && found != usual.end()) chosen.push_back({*found});
    if (chosen.empty() && left.size() == 1 && &chosen == &fields.features) chosen.push_back({left[0]});
    if (chosen.empty()) {
      throw bad_input(fmt::format("{}: none of the features is named {}; they are {}", file,
                                  join(usual, " or "), first_few(keys_of(example))),
                      fmt::format("name one under {}; for text, such as Shakespeare's, set data.text", key));
    }
    for (const Field& field : chosen) std::erase(left, field.name);
  };
  choose(fields.labels, source.labels, {"label", "y", "labels", "target"}, "`label`, beside `path`");
  choose(fields.features, source.features, {"pixels", "image", "x", "features"}, "data.features");
  fields.unused = std::move(left);
  return fields;
}

// Collects the rows of one split. Its first row settles the features, their sizes and their types.
class Collector {
 public:
  Collector(const SplitSource& source, const std::string& origin, int64_t count)
      : source_(source), origin_(origin), count_(count), clients_(origin), text_labels_(origin) {
    split_.x = {origin, kFloat32, {}, {}};
    split_.y = {{origin, kFloat64, {}, {}}};
  }

  void add(std::string_view client, std::string_view message, int64_t row) {
    row_ = row;
    client_ = client;
    const std::optional<TfExample> example = parse_tf_example(message);
    if (!example) throw fault("it is not a tf.Example", "copy or download the file again");
    if (clients_.size() == 0) settle(*example);
    clients_.add(client);
    add_inputs(*example);
    add_labels(*example);
  }

  Split finish() && {
    split_.x.shape = example_shape();
    split_.x.shape.insert(split_.x.shape.begin(), clients_.size());
    split_.y.shape = {clients_.size(), label_width_};
    if (text_labels_.size() > 0) split_.y = text_labels_.as_text();
    split_.client = clients_.as_text();
    if (is_image()) split_.layout = ChannelOrder::ChannelsLast;
    return std::move(split_);
  }

 private:
  const Fields& fields() const { return split_.reading.fields; }

  bool is_image() const {
    const std::vector<Field>& features = fields().features;
    return features.size() == 1 && (features[0].name == "pixels" || features[0].name == "image");
  }

  // A tf.Example holds flat lists. Images are square unless the job says otherwise.
  Shape example_shape() const {
    if (!is_image() || !source_.shape.empty()) return {width_};
    for (const int64_t channels : {1, 3}) {
      const int64_t side = std::llround(std::sqrt(static_cast<double>(width_) / channels));
      if (side * side * channels == width_) return {side, side, channels};
    }
    return {width_};
  }

  Error fault(const std::string& problem, const char* hint) const {
    return bad_input(fmt::format("{}, row {} (client {}): {}", origin_, row_, in_quotes(client_), problem),
                     hint);
  }

  const ExampleFeature& find(const TfExample& example, const Field& field) const {
    const auto found = example.find(field.name);
    if (found != example.end()) return found->second;
    throw fault(
        fmt::format("it has no feature {}, only {}", in_quotes(field.name), first_few(keys_of(example))),
        "name features that every example has");
  }

  int64_t numbers_in(const TfExample& example, const std::vector<Field>& chosen) const {
    int64_t count = 0;
    for (const Field& field : chosen) {
      const ExampleFeature& feature = find(example, field);
      if (feature.number_count() == 0) {
        throw fault(fmt::format("{} holds {}, expected numbers", in_quotes(field.name),
                                feature.texts.empty() ? "nothing" : "text or bytes"),
                    "for text, set data.text; decode images, and save the result as an .npz");
      }
      count += feature.number_count();
    }
    return count;
  }

  void require_width(const TfExample& example, const std::vector<Field>& chosen, int64_t width) const {
    const int64_t found = numbers_in(example, chosen);
    if (found == width) return;
    throw fault(fmt::format("{} has {}, but the first example has {}", in_quotes(chosen[0].name),
                            format_count(found, "value"), width),
                "pad or cut the examples to one size");
  }

  void settle(const TfExample& example) {
    split_.reading.fields = choose_fields(example, source_, origin_);
    width_ = numbers_in(example, fields().features);
    if (is_image() && find(example, fields().features[0]).floats.empty()) split_.x.type = kUint8;
    has_text_labels_ = fields().labels.size() == 1 && !find(example, fields().labels[0]).texts.empty();
    label_width_ = has_text_labels_ ? 1 : numbers_in(example, fields().labels);
    const int64_t bytes = element_count({count_, width_}, split_.x.type.bytes);
    require_room(static_cast<double>(bytes), origin_, "use a smaller split");
    split_.x.bytes.reserve(bytes);
  }

  void add_inputs(const TfExample& example) {
    require_width(example, fields().features, width_);
    for (const Field& field : fields().features) {
      const ExampleFeature& feature = find(example, field);
      if (split_.x.type == kUint8) return add_pixels(feature);
      const auto floats = std::as_bytes(std::span(feature.floats));
      std::ranges::copy(floats, extend(split_.x, floats.size()));
      for (const int64_t value : feature.integers) append(split_.x, static_cast<float>(value));
    }
  }

  void add_pixels(const ExampleFeature& feature) {
    if (!feature.floats.empty() ||
        std::ranges::any_of(feature.integers, [](int64_t value) { return value < 0 || value > 255; })) {
      throw fault("its image has a value that is not a whole number from 0 to 255",
                  "store every image that way, or every image as floats");
    }
    std::ranges::transform(feature.integers, extend(split_.x, width_),
                           [](int64_t value) { return static_cast<std::byte>(value); });
  }

  void add_labels(const TfExample& example) {
    if (has_text_labels_) {
      const std::vector<std::string_view>& texts = find(example, fields().labels[0]).texts;
      if (texts.size() != 1) {
        throw fault("its label is not one name", "give every example one label, of one type");
      }
      return text_labels_.add(texts[0]);
    }
    require_width(example, fields().labels, label_width_);
    for (const Field& field : fields().labels) {
      const ExampleFeature& feature = find(example, field);
      for (const float value : feature.floats) append<double>(split_.y, value);
      for (const int64_t value : feature.integers) append(split_.y, static_cast<double>(value));
    }
  }

  const SplitSource& source_;
  std::string origin_;
  int64_t count_;
  Split split_;
  Names clients_;
  Names text_labels_;
  bool has_text_labels_ = false;
  int64_t width_ = 0;
  int64_t label_width_ = 0;
  int64_t row_ = 0;
  std::string_view client_;
};

// One split of a database.
class SplitRows {
 public:
  SplitRows(const Path& path, const SplitSource& source) : database_(path) {
    Counts counts;
    database_.scan("examples", {"split_name"}, kSchemaHint,
                   [&](const SqliteFile::Row& row) { ++counts[std::string(row[0])]; });
    name = choose_split(counts, source, printable(path.string()));
    origin = fmt::format("{} (split {})", printable(path.string()), in_quotes(name));
    count = counts.at(name);
  }

  // The table has no index, so one pass is far quicker than a query for each client.
  void scan(
      const std::function<void(std::string_view client, std::string_view message, int64_t row)>& take) const {
    int64_t number = 0;
    database_.scan("examples", {"split_name", "client_id", "serialized_example_proto"}, kSchemaHint,
                   [&](const SqliteFile::Row& row) {
                     ++number;
                     if (row[0] == name) take(row[1], row[2], number);
                   });
  }

  std::string name;
  std::string origin;
  int64_t count = 0;

 private:
  SqliteFile database_;
};

}  // namespace

Split read_tff(const FileSet& files, const SplitSource& source) {
  const SplitRows rows(files.paths[0], source);
  Collector collector(source, rows.origin, rows.count);
  rows.scan([&](std::string_view client, std::string_view message, int64_t row) {
    collector.add(client, message, row);
  });
  Split split = std::move(collector).finish();
  split.reading.split = rows.name;
  return split;
}

Texts read_tff_texts(const FileSet& files, const SplitSource& source) {
  const SplitRows rows(files.paths[0], source);
  const Words inputs = source.features.empty() ? Words{"snippets", "tokens", "text"} : source.features;
  const Words labels =
      source.labels.empty() && source.training != nullptr && !source.training->fields.labels.empty()
          ? Words{source.training->fields.labels[0].name}
          : source.labels;
  Texts texts;
  texts.reading.split = rows.name;
  if (!labels.empty()) texts.reading.fields.labels = {{labels[0]}};
  rows.scan([&](std::string_view client, std::string_view message, int64_t row) {
    const TfExample example = parse_tf_example(message).value_or(TfExample());
    const auto one_of = [&](const Words& names) {
      for (const std::string& name : names) {
        const auto found = example.find(name);
        if (found != example.end() && found->second.texts.size() == 1)
          return std::pair(name, std::string(found->second.texts[0]));
        if (found != example.end() && found->second.integers.size() == 1)
          return std::pair(name, std::to_string(found->second.integers[0]));
      }
      throw bad_input(fmt::format("{}, row {}: it has no one text named {}; its features are {}", rows.origin,
                                  row, printable(join(names, " or ")), first_few(keys_of(example))),
                      "name the text under data.features, and any `label` beside `path`");
    };
    auto [name, text] = one_of(inputs);
    texts.has_words_apart = name == "tokens";
    texts.reading.fields.features = {{name}};
    texts.inputs.push_back(std::move(text));
    texts.clients.emplace_back(client);
    if (!labels.empty()) texts.labels.push_back(one_of(labels).second);
  });
  return texts;
}

}  // namespace covey
