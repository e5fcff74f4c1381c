#include "app/read_splits.h"

#include <algorithm>

#include "app/split_checks.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/named_arrays.h"
#include "data/pixels.h"
#include "data/split.h"
#include "data/text/tokens.h"
#include "job/model_spec.h"

namespace covey {
namespace {

MissingRule missing_rule(const DataSpec& spec) {
  using Kind = MissingRule::Kind;
  if (spec.keeps_gaps) return {Kind::Given, {0}};
  if (!spec.fill_values.empty()) return {Kind::Given, spec.fill_values};
  if (spec.missing == "mean") return {Kind::Mean};
  if (spec.missing == "median") return {Kind::Median};
  return {spec.missing == "drop" ? Kind::Drop : Kind::Refuse};
}

bool is_one_file(const SplitSpec& files) {
  return files.paths.size() == 1 && !is_folder(files.paths[0]);
}

// The first split settles whatever the job does not state, and binds the second.
class SplitReader {
 public:
  SplitReader(const DataSpec& spec, Converter& converter, LoadedData& loaded)
      : spec_(spec),
        converter_(converter),
        loaded_(loaded),
        targets_({target_kind(spec), spec.classes != 0 ? spec.classes : kMostClasses, spec.class_names,
                  spec.positive, spec.site.has_value(), spec.resumes, spec.ignored_label},
                 loaded.dataset) {
    form_ = {spec.shape, spec.layout == "nchw"   ? ChannelOrder::ChannelsFirst
                         : spec.layout == "nhwc" ? ChannelOrder::ChannelsLast
                                                 : ChannelOrder::Auto};
    loaded.dataset.classes = spec.classes;
  }

  Reading read(const SplitSpec& files, const std::string& role, Examples& examples, Clients& clients) {
    Split split = files.paths.empty() ? read_split(files.x, files.y, files.client_ids, source_of(files, role))
                                      : read_split(source_of(files, role));
    if (role == "train") check_partition(spec_, split);
    check_features(spec_, split);
    if (!spec_.transform.patch.empty() && split.scans.all.empty())
      throw bad_input(fmt::format("data.patches is for image files with masks, and data.{} is none", role),
                      "remove it");
    note_guesses(split.reading);
    if (split.reading.dropped > 0 && !(spec_.is_private && role == "train")) {
      log::warning(fmt::format("data.missing: drop leaves out {} of the {} rows of data.{}",
                               split.reading.dropped, split.reading.dropped + split.x.shape[0], role));
    }
    // TFF's images are flat lists, which only a guess has made channels-last.
    if (split.reading.format == "tff" && spec_.layout == "nchw" && split.x.shape.size() == 4) {
      std::rotate(split.x.shape.begin() + 1, split.x.shape.end() - 1, split.x.shape.end());
      split.layout = ChannelOrder::ChannelsFirst;
    }
    const ElementType stored = split.x.type;
    examples = read_inputs(std::move(split.x), split.layout);
    apply_stated_divisor(split.reading, stored, role, examples);
    scale_bytes(split.reading, examples);
    read_beside_inputs(split, role, examples);
    examples.scans = std::move(split.scans);
    targets_.read_whole_masks(examples.scans);
    if (!loaded_.train) {
      const float divisor = stored == kUint8 ? byte_divisor_ : spec_.divisor;
      loaded_.dataset.inputs_are_integers = !stored.is_real() && !examples.is_uint8 && divisor <= 1;
      loaded_.dataset.spellings = std::move(split.spellings);
    }
    if (split.client) clients = group_by_id(*split.client);
    if (split.reading.format == "converted arrays")
      require_same_numbers(spec_, names_in_files_, split.class_names, role);
    if (names_in_files_.empty()) names_in_files_ = std::move(split.class_names);
    return std::move(split.reading);
  }

  // Names that come with numbered labels, as CIFAR's do, hold only if nothing else has defined the classes.
  void adopt_class_names() {
    Dataset& dataset = loaded_.dataset;
    if (spec_.classes != 0 || !spec_.positive.empty() || target_kind(spec_) != TargetKind::Class ||
        std::ssize(names_in_files_) < dataset.classes) {
      return;
    }
    dataset.classes = static_cast<int>(names_in_files_.size());
    dataset.class_names = std::move(names_in_files_);
  }

 private:
  SplitSource source_of(const SplitSpec& files, const std::string& role) const {
    // A second table is written as the first is, unless the job says otherwise.
    const SplitSpec& first = spec_.train ? *spec_.train : files;
    const bool first_is_unread = spec_.skips_training;
    return {
        .role = role,
        .paths = files.paths,
        .is_list = files.is_list,
        .stated = files.stated,
        .split = files.split,
        .labels = files.labels.empty() && first_is_unread ? first.labels : files.labels,
        .client = files.client,
        .sheet = files.sheet,
        .images = files.images.empty() && first_is_unread ? first.images : files.images,
        .mask = files.mask,
        .image_folder =
            files.image_folder.empty() && is_one_file(files) ? first.image_folder : files.image_folder,
        .features = spec_.features,
        .ignore = files.ignore,
        .usual_client = first_is_unread && !first.client.empty() ? first.client : "client",
        .usual_ignored = first_is_unread && files.ignore.empty() ? first.ignore : std::vector<std::string>(),
        .header = files.header ? files.header : first.header,
        .delimiter = files.delimiter,
        .decimal = files.decimal != 0 ? files.decimal : first.decimal,
        .dates = !files.dates.empty() ? files.dates : first.dates,
        .missing = missing_rule(spec_),
        .categories = spec_.categories,
        .divisor = spec_.divisor != 0 || !loaded_.train ? spec_.divisor : loaded_.train->divisor,
        .is_settled = spec_.is_settled,
        .features_are_foreign = spec_.site.has_value(),
        .takes_named_arrays = spec_.takes_named_arrays,
        .has_own_loss = spec_.loss == kOwnLoss,
        .ignores_labels = spec_.ignores_labels && !spec_.text,
        .text = text_rules(),
        .patches = {spec_.transform.patch, spec_.transform.foreground,
                    target_kind(spec_) == TargetKind::Class ? std::optional(spec_.ignored_label)
                                                            : std::nullopt},
        .converter = &converter_,
        .shape = form_.shape,
        .shape_is_stated = !spec_.shape.empty(),
        .class_names = spec_.positive.empty() ? loaded_.dataset.class_names : std::vector<std::string>(),
        .training = loaded_.train ? &*loaded_.train : nullptr};
  }

  std::optional<TextRules> text_rules() const {
    if (!spec_.text) return std::nullopt;
    const TextSpec& text = *spec_.text;
    return TextRules{text.by_words, text.length, text.most_tokens,
                     loaded_.train ? loaded_.train->vocabulary : text.vocabulary, spec_.ignored_label};
  }

  void count_tokens(const Split& split) {
    Dataset& dataset = loaded_.dataset;
    dataset.tokens = static_cast<int>(split.reading.vocabulary.size()) + kMarkTokens;
    if (!split.labels_are_tokens) return;
    const TargetKind kind = target_kind(spec_);
    if ((spec_.classes != 0 && spec_.classes != dataset.tokens) ||
        (kind != TargetKind::Class && kind != TargetKind::Any)) {
      throw bad_input(
          fmt::format("{} has no labels, so each of its {} tokens is predicted from those before",
                      split.x.origin, dataset.tokens),
          "remove data.classes and `loss`, or name the column of labels under `label`, beside `path`");
    }
    dataset.classes = dataset.tokens;
  }

  void read_beside_inputs(Split& split, const std::string& role, Examples& examples) {
    Dataset& dataset = loaded_.dataset;
    const bool is_first = !loaded_.train;
    if (is_first) {
      dataset.input_key = split.x_key;
      dataset.has_labels = split.has_labels;
    } else if (dataset.has_labels && !split.has_labels) {
      throw bad_input(fmt::format("data.{} has no labels, unlike the training data", role), "save them as y");
    }
    // With no name of its own, the first array of each file is its input.
    if (split.named.contains(dataset.input_key)) {
      throw bad_input(fmt::format("data.{} has its arrays in another order than the training data", role),
                      "save both alike, or name the first input x");
    }
    if (spec_.text) count_tokens(split);
    if (spec_.ignores_labels) {
      loaded_.locate = split.y.locate;
      examples.labels.resize(split.y.shape[0]);
    } else {
      targets_.read(std::move(split.y), examples);
    }
    if (dataset.input_key == "inputids" && spec_.loss != kOwnLoss)
      refuse_unshifted(examples, spec_.ignored_label, role);
    keep_named_arrays(split.named, is_first, dataset, examples);
  }

  Examples read_inputs(Array x, ChannelOrder fixed_layout) {
    // A layout that the format fixes says nothing about the other split's files.
    const bool is_fixed =
        fixed_layout != ChannelOrder::Auto && (x.shape.size() >= 4 || spec_.layout == "auto");
    const InputForm form = resolve_form(x, {form_.shape, is_fixed ? fixed_layout : form_.layout},
                                        spec_.shape.empty() ? "that of the training data" : "data.shape");
    form_ = {form.shape, is_fixed ? form_.layout : form.layout};
    loaded_.dataset.shape = form.shape;
    return to_examples(std::move(x), form);
  }

  void apply_stated_divisor(const Reading& reading, ElementType stored, const std::string& role,
                            Examples& examples) const {
    if (spec_.divisor == 0 || reading.divisor != 0) return;
    const bool is_image_file = reading.format == "images";
    if (role == "train" &&
        (is_image_file ? spec_.divisor != UINT8_MAX : stored.is_real() && spec_.divisor != 1)) {
      throw bad_input(
          fmt::format(
              "data.divisor is for arrays of whole numbers and 16-bit images, and data.train holds {}",
              is_image_file ? "8-bit images" : "floats"),
          is_image_file ? "set it to 255, and scale with data.std" : "set it to 1, and scale with data.std");
    }
    if (examples.is_uint8 || stored.is_real()) return;
    for (float& value : std::span(reinterpret_cast<float*>(examples.values.data()),
                                  examples.values.size() / sizeof(float))) {
      value /= spec_.divisor;
    }
  }

  // The bytes of an image file are pixels, however dark. Those of an array may be anything.
  void scale_bytes(const Reading& reading, Examples& examples) {
    if (!examples.is_uint8 || reading.format == "images") return;
    if (byte_divisor_ == 0) {
      const bool are_pixels = spec_.is_settled || reading.format == "cifar" ||
                              look_like_pixels(examples, form_.shape) ||
                              (loaded_.train && loaded_.dataset.train.is_uint8);
      byte_divisor_ = spec_.divisor != 0 ? spec_.divisor : are_pixels ? UINT8_MAX : 1;
      if (spec_.divisor == 0 && !are_pixels) loaded_.guessed.set("divisor", Document::scalar("1"));
    }
    if (byte_divisor_ != UINT8_MAX) divide_bytes(examples, byte_divisor_);
  }

  void note_guesses(const Reading& reading) {
    if (loaded_.train) return;
    if (spec_.text && spec_.text->vocabulary.empty())
      loaded_.guessed.set("text.vocabulary", Document::list(reading.vocabulary));
    if (reading.divisor != 0 && spec_.divisor == 0) {
      loaded_.guessed.set("divisor", Document::scalar(fmt::format("{}", reading.divisor)));
    }
    if (reading.categories.size() > spec_.categories.size()) {
      Document columns = Document::map();
      for (const auto& [name, values] : reading.categories)
        columns.children.emplace_back(Document::list(values)).key = name;
      if (spec_.site && (!spec_.shape.empty() || spec_.loss == kOwnLoss)) {
        throw bad_input(
            fmt::format("columns of text have the values {}, which the job's data.categories must list",
                        in_quotes(columns.to_yaml())),
            "have the job list them, so that every site gives each the same input");
      }
      loaded_.guessed.set("categories", std::move(columns));
    }
    if (!reading.row_numbers.empty()) {
      std::vector<std::string> names(reading.fields.features.size());
      std::ranges::transform(reading.fields.features, names.begin(), &Field::name);
      loaded_.guessed.set("features", Document::list(names));
    }
  }

  const DataSpec& spec_;
  Converter& converter_;
  LoadedData& loaded_;
  TargetReader targets_;
  InputForm form_;
  float byte_divisor_ = 0;
  std::vector<std::string> names_in_files_;
};

}  // namespace

TargetKind target_kind(const DataSpec& spec) {
  if (spec.loss == kOwnLoss) return TargetKind::Any;
  if (spec.loss == "binary_cross_entropy") return TargetKind::Probability;
  return spec.loss == "mse" ? TargetKind::Quantity : TargetKind::Class;
}

int64_t input_count(const DataSpec& spec) {
  int64_t count = std::ssize(spec.features);
  for (const auto& [name, values] : spec.categories) count += std::ssize(values) - 1;
  return count;
}

LoadedData read_splits(const DataSpec& spec, Converter& converter) {
  LoadedData loaded;
  Dataset& dataset = loaded.dataset;
  SplitReader reader(spec, converter, loaded);
  if (spec.train && !spec.skips_training) {
    loaded.train = reader.read(*spec.train, "train", dataset.train, dataset.clients);
  }
  if (spec.test) loaded.test = reader.read(*spec.test, "test", dataset.test, dataset.test_clients);
  reader.adopt_class_names();
  const bool has_table = (loaded.train && loaded.train->table) || (loaded.test && loaded.test->table);
  if (!has_table && !spec.keeps_gaps && missing_rule(spec).kind != MissingRule::Kind::Refuse) {
    if (spec.ignores_labels)
      throw bad_input("the run was trained on a table, and this data is none",
                      "give a table with the same columns");
    throw bad_input("data.missing is only for tables of features, and this data has none", "remove it");
  }
  return loaded;
}

}  // namespace covey
