#include "job/data_spec.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "job/model_spec.h"
#include "job/section.h"

namespace covey {
namespace {

using Kind = Document::Kind;

int parse_client_count(const Section& section, int listed) {
  const auto count =
      static_cast<int>(section.integer("clients", listed > 0 ? std::optional(listed) : std::nullopt));
  if (listed == 0 || count == listed) return count;
  throw section.error("clients", fmt::format("is {}, and the job's `clients` are {}", count, listed),
                      "remove this one");
}

PartitionSpec parse_partition(const Section& data, int listed) {
  const Section section = data.section("partition");
  PartitionSpec spec;
  spec.kind = section.choice("kind");
  spec.clients = parse_client_count(section, listed);
  const auto applies = [&](const char* key, const char* kind) {
    if (spec.kind != kind && section.has(key)) {
      throw section.error(key, fmt::format("has no meaning for kind '{}'", spec.kind),
                          fmt::format("remove it, or set kind: {}", kind));
    }
    return spec.kind == kind;
  };
  if (applies("alpha", "dirichlet")) spec.alpha = section.number("alpha");
  if (applies("shards", "shards")) spec.shards = section.integer("shards");
  return spec;
}

std::vector<int64_t> parse_shape(const Section& section) {
  std::vector<int64_t> shape = section.integers("shape");
  if (std::ssize(shape) > section.row("shape").form(JobKey::Form::List).most) {
    throw section.error("shape", fmt::format("expected 1 to 6 sizes, found {}", shape.size()),
                        "give one example's shape: [features] or [channels, height, width]");
  }
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  return shape;
}

SyntheticSpec parse_synthetic(const Section& data, const std::string& loss, int listed) {
  for (const char* key :
       {"train", "test", "partition", "positive", "features", "missing", "categories", "divisor"}) {
    if (data.has(key)) {
      throw data.error(key,
                       "cannot be given together with 'synthetic', which makes its own clients and test data",
                       "keep one of them");
    }
  }
  const Section section = data.section("synthetic");
  SyntheticSpec spec;
  spec.shape = parse_shape(section);
  spec.classes = section.integer("classes", loss == "binary_cross_entropy" ? std::optional(2) : std::nullopt);
  spec.clients = parse_client_count(section, listed);
  const int64_t most = kLargestCount / spec.clients;
  const int64_t usual = parse_integer(section.row("examples").fallback.value.text).value();
  spec.examples = section.integer("examples", std::min(usual, most), most);
  spec.test = section.integer("test");
  return spec;
}

// [32, 32, 3] is how Keras and NumPy write an image, and then its values lie in that order too.
void put_channels_first(const Section& data, DataSpec& spec) {
  constexpr int kMostChannels = 4;
  std::vector<int64_t>& shape = spec.shape;
  if (shape.size() != 3 || std::min(shape[0], shape[1]) <= kMostChannels || shape[2] > kMostChannels) return;
  if (spec.layout == "nchw" && shape[2] != 1 && shape[2] != 3) return;
  std::rotate(shape.begin(), shape.end() - 1, shape.end());
  data.record("shape",
              Document::list({std::to_string(shape[0]), std::to_string(shape[1]), std::to_string(shape[2])}));
  if (spec.layout == "auto" && shape[0] > 1) data.record("layout", Document::scalar(spec.layout = "nhwc"));
}

void parse_categories(const Section& data, DataSpec& spec) {
  const Document columns = data.map("categories");
  for (const Document& column : columns.children) {
    std::vector<std::string>& names = spec.categories[column.key];
    for (const Document& name : column.children) names.push_back(name.text);
    if (column.kind == Kind::List && !names.empty() &&
        std::set(names.begin(), names.end()).size() == names.size())
      continue;
    throw data.error("categories",
                     fmt::format("expected a list of different values for {}", in_quotes(column.key)),
                     "write, for example, categories: {ward: [day, icu, surgery]}");
  }
}

void parse_classes(const Section& data, DataSpec& spec) {
  if (!data.has("classes", Kind::List)) {
    spec.classes = data.integer("classes");
    return;
  }
  spec.class_names = data.texts("classes");
  spec.classes = static_cast<int>(spec.class_names.size());
  if (spec.classes < 2 ||
      std::set(spec.class_names.begin(), spec.class_names.end()).size() < spec.class_names.size()) {
    throw data.error("classes", "expected two or more different names", "list each class once, in order");
  }
}

void parse_labels(const Section& data, DataSpec& spec) {
  data.only_for({"classes", "positive"}, "loss", spec.loss,
                {"cross_entropy", "binary_cross_entropy", kOwnLoss});
  if (data.has("classes")) parse_classes(data, spec);
  if (data.has("positive")) spec.positive = data.texts("positive");
  if (spec.classes > 2 && (spec.loss == "binary_cross_entropy" || !spec.positive.empty())) {
    throw data.error("classes",
                     fmt::format("expected 2 classes with {}, found {}",
                                 spec.positive.empty() ? spec.loss : "data.positive", spec.classes),
                     "remove it, or give the two classes");
  }
}

void parse_scaling(const Section& data, DataSpec& spec) {
  spec.mean = data.numbers("mean");
  spec.deviation = data.numbers("std");
  spec.standardize = data.choice("standardize");
  // A run's job.yaml has both lists, so that its model can be used without the training data.
  if (spec.standardize != "features" || (data.has("mean", Kind::List) && data.has("std", Kind::List))) return;
  for (const char* key : {"mean", "std"}) {
    if (data.has(key)) {
      throw data.error(key, "is learnt under standardize: features", "remove one of the two keys");
    }
  }
  if (!spec.train && !spec.synthetic && !spec.skips_training) {
    throw data.error("standardize", "'features' is learnt from data.train, and there is none",
                     "use the job.yaml of the run, which holds the mean and std that were learnt");
  }
  spec.learns_scaling = true;
}

void parse_missing(const Section& data, DataSpec& spec) {
  if (data.has("missing", Kind::List) || (data.has("missing") && parse_number(data.find("missing")->text))) {
    spec.fill_values = data.numbers("missing");
  } else {
    spec.missing = data.choice("missing");
  }
}

TextSpec parse_text(const Section& data, bool is_at_sites) {
  const Section text = data.section("text");
  TextSpec spec;
  spec.by_words = text.choice("unit") == "words";
  spec.length = static_cast<int>(text.integer("length", spec.by_words ? std::optional(20) : std::nullopt));
  if (text.has("vocabulary", Kind::List)) {
    spec.vocabulary = text.texts("vocabulary");
    if (std::set(spec.vocabulary.begin(), spec.vocabulary.end()).size() < spec.vocabulary.size()) {
      throw text.error("vocabulary", "lists a token twice", "list each once");
    }
  } else if (is_at_sites) {
    throw data.error(
        "text",
        "its vocabulary is learnt from all of the training data, which no one holds when it stays at the "
        "sites",
        "list the tokens under data.text.vocabulary; a simulation's run folder has them in its job.yaml");
  } else {
    spec.most_tokens = static_cast<int>(text.integer("vocabulary"));
  }
  return spec;
}

void refuse_what_is_learnt(const Section& data, const DataSpec& spec) {
  constexpr const char* kProblem =
      "'{}' is learnt from all clients' training data without noise, which voids the guarantee of `privacy`";
  if (spec.standardize == "features") {
    throw data.error("standardize", fmt::format(kProblem, spec.standardize),
                     "remove it, and state data.mean and data.std from public knowledge");
  }
  if (spec.missing == "mean" || spec.missing == "median") {
    throw data.error("missing", fmt::format(kProblem, spec.missing),
                     "use drop, or numbers from public knowledge");
  }
}

}  // namespace

DataSpec parse_data(const Section& job, const Path& folder, const std::string& loss,
                    const ClientList& clients, bool is_at_sites, bool is_settled) {
  const Section data = job.section("data");
  DataSpec spec;
  spec.clients = clients;
  spec.skips_training = is_at_sites;
  if (data.has("synthetic")) spec.synthetic = parse_synthetic(data, loss, clients.count);
  spec.train = parse_split(data, "train", folder);
  spec.test = parse_split(data, "test", folder);
  if (!spec.synthetic && !spec.train && !spec.test && !is_at_sites) {
    throw job.error("data", "expected 'train' or 'synthetic' under this key",
                    "add, for example, data: {train: train.npz, test: test.npz}");
  }
  if (data.has("partition")) spec.partition = parse_partition(data, clients.count);
  spec.layout = data.choice("layout");
  parse_scaling(data, spec);
  if (data.has("shape")) spec.shape = parse_shape(data);
  if (!spec.synthetic && !is_settled) put_channels_first(data, spec);
  spec.loss = loss;
  parse_labels(data, spec);
  if (data.has("features")) spec.features = data.texts("features");
  if (data.has("text")) spec.text = parse_text(data, is_at_sites);
  if (spec.text && (spec.synthetic || (spec.train && spec.train->paths.empty()))) {
    throw data.error("text", "needs files of text under data.train", "remove it, or name such files");
  }
  parse_missing(data, spec);
  if (data.has("categories")) parse_categories(data, spec);
  if (data.has("divisor")) spec.divisor = static_cast<float>(data.number("divisor"));
  spec.is_settled = is_settled;
  spec.is_private = job.has("privacy");
  if (spec.is_private) refuse_what_is_learnt(data, spec);
  if (is_at_sites && spec.missing == "median") {
    throw data.error("missing", "'median' is learnt from all of the training data, and is no sum over sites",
                     "use mean, or state the numbers; a simulation's run folder has them in its job.yaml");
  }
  spec.transform = parse_transform(data);
  return spec;
}

}  // namespace covey
