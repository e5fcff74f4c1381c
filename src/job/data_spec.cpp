#include "job/data_spec.h"

#include <set>

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

using Kind = Document::Kind;

std::optional<SplitFiles> parse_split(const Section& data, const std::string& key, const Path& folder) {
  if (!data.has(key)) return std::nullopt;
  SplitFiles files;
  if (data.has(key, Kind::Scalar)) {
    files.archive = data.path(key, folder);
    return files;
  }
  const Section split = data.section(key, {{"x", "y", "client", "path"}, {"split", "label"}});
  if (split.has("path")) {
    for (const char* array : {"x", "y", "client"}) {
      if (split.has(array)) {
        throw split.error(array, "cannot be given together with 'path'", "keep one of them");
      }
    }
    files.archive = split.path("path", folder);
    return files;
  }
  files.x = split.path("x", folder);
  files.y = split.path("y", folder);
  if (split.has("client")) files.client = split.path("client", folder);
  return files;
}

PartitionSpec parse_partition(const Section& data) {
  const Section section = data.section("partition", {{"kind", "clients", "alpha", "shards"}});
  PartitionSpec spec;
  spec.kind = section.choice("kind", {{"iid", "dirichlet", "shards"}}, spec.kind);
  spec.clients = section.integer("clients", 1, kLargestCount, spec.clients);
  const auto applies = [&](const char* key, const char* kind) {
    if (spec.kind != kind && section.has(key)) {
      throw section.error(key, fmt::format("has no meaning for kind '{}'", spec.kind),
                          fmt::format("remove it, or set kind: {}", kind));
    }
    return spec.kind == kind;
  };
  if (applies("alpha", "dirichlet")) spec.alpha = section.number("alpha", kPositive, spec.alpha);
  if (applies("shards", "shards")) spec.shards = section.integer("shards", 1, kLargestCount, spec.shards);
  return spec;
}

std::vector<int64_t> parse_shape(const Section& section) {
  std::vector<int64_t> shape = section.integers("shape", 1, kLargestCount);
  if (shape.size() > 3) {
    throw section.error("shape", fmt::format("expected 1 to 3 sizes, found {}", shape.size()),
                        "give one example's shape: [features] or [channels, height, width]");
  }
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  return shape;
}

SyntheticSpec parse_synthetic(const Section& data, const std::string& loss) {
  for (const char* key : {"train", "test", "partition", "positive"}) {
    if (data.has(key)) {
      throw data.error(key,
                       "cannot be given together with 'synthetic', which makes its own clients and test data",
                       "keep one of them");
    }
  }
  const Section section = data.section("synthetic", {{"shape", "classes", "clients", "examples", "test"}});
  SyntheticSpec spec;
  spec.shape = parse_shape(section);
  spec.classes = section.integer("classes", 2, kMostClasses, loss == "binary_cross_entropy" ? 2 : 10);
  spec.clients = section.integer("clients", 1, kLargestCount, 100);
  spec.examples = section.integer("examples", 1, kLargestCount / spec.clients,
                                  std::min<int64_t>(50, kLargestCount / spec.clients));
  spec.test = section.integer("test", 0, kLargestCount, 1000);
  return spec;
}

void parse_classes(const Section& data, DataSpec& spec) {
  if (!data.has("classes", Kind::List)) {
    spec.classes = data.integer("classes", 2, kMostClasses);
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
  data.only_for({"classes", "positive"}, "loss", spec.loss, {"cross_entropy", "binary_cross_entropy"});
  if (data.has("classes")) parse_classes(data, spec);
  if (data.has("positive")) spec.positive = data.texts("positive");
  if (spec.classes > 2 && (spec.loss == "binary_cross_entropy" || !spec.positive.empty())) {
    throw data.error("classes",
                     fmt::format("expected 2 classes with {}, found {}",
                                 spec.positive.empty() ? spec.loss : "data.positive", spec.classes),
                     "remove it, or give the two classes");
  }
}

}  // namespace

DataSpec parse_data(const Section& job, const Path& folder, const std::string& loss) {
  const Section data =
      job.section("data", {{"train", "test", "synthetic", "partition", "layout", "mean", "std", "shape",
                            "classes", "positive", "standardize", "center_crop", "augment"},
                           {"features"}});
  DataSpec spec;
  if (data.has("synthetic")) spec.synthetic = parse_synthetic(data, loss);
  spec.train = parse_split(data, "train", folder);
  spec.test = parse_split(data, "test", folder);
  if (!spec.synthetic && !spec.train && !spec.test) {
    throw job.error("data", "expected 'train' or 'synthetic' under this key",
                    "add, for example, data: {train: train.npz, test: test.npz}");
  }
  if (data.has("partition")) spec.partition = parse_partition(data);
  spec.layout = data.choice("layout", {{"auto", "nchw", "nhwc"}}, "auto");
  spec.mean = data.numbers("mean", {}, 0);
  spec.deviation = data.numbers("std", kPositive, 1);
  if (data.has("shape")) spec.shape = parse_shape(data);
  spec.loss = loss;
  parse_labels(data, spec);
  if (data.has("standardize")) spec.standardize = data.choice("standardize", {{"none", "image"}});
  spec.transform = parse_transform(data);
  return spec;
}

}  // namespace covey
