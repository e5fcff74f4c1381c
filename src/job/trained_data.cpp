#include "job/trained_data.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"

namespace covey {
namespace {

using Kind = Document::Kind;

const Document* stated(const Document& map, const char* key) {
  const Document* value = map.find(key);
  return value != nullptr && value->kind != Kind::Null ? value : nullptr;
}

// In a form that compares: names whatever their case, and numbers as the float32 that training takes.
std::vector<std::string> items_of(const Document& value) {
  if (value.kind == Kind::Scalar) {
    const std::optional<double> number = parse_number(value.text);
    return {number ? fmt::format("{}", static_cast<float>(*number)) : folded(value.text)};
  }
  std::vector<std::string> items;
  for (const Document& child : value.children) {
    for (const std::string& item : items_of(child)) items.push_back(folded(child.key) + ":" + item);
  }
  return items;
}

bool has_same_items(const Document& one, const Document& other, bool in_any_order) {
  std::vector<std::string> lists[2] = {items_of(one), items_of(other)};
  for (std::vector<std::string>& list : lists) {
    for (std::string& item : list) item.erase(0, item.starts_with(':') ? 1 : 0);
    if (in_any_order) std::ranges::sort(list);
  }
  // One number stands for itself in every channel.
  for (const int index : {0, 1}) {
    if ((index == 0 ? one : other).kind == Kind::Scalar)
      lists[index].resize(lists[1 - index].size(), lists[index][0]);
  }
  return lists[0] == lists[1];
}

// A list with an entry for each feature, or for each of their categories, moves with the features.
void reorder_as(const Document& wanted, const Document& features, const Document* categories,
                Document& list) {
  std::map<std::string, size_t> widths;
  for (const Document& column : categories != nullptr ? categories->children : std::vector<Document>()) {
    widths[folded(column.key)] = column.children.size();
  }
  std::map<std::string, std::vector<Document>> by_feature;
  size_t next = 0;
  for (const Document& feature : features.children) {
    std::vector<Document>& own = by_feature[items_of(feature).at(0)];
    for (size_t count = std::max<size_t>(widths[folded(feature.text)], 1); count > 0; --count) {
      if (next == list.children.size()) return;
      own.push_back(list.children[next++]);
    }
  }
  if (next != list.children.size()) return;
  list.children.clear();
  for (const Document& feature : wanted.children) {
    std::ranges::copy(by_feature[items_of(feature).at(0)], std::back_inserter(list.children));
  }
}

class TermFollower {
 public:
  TermFollower(Document& data, const Document& trained, const Path& weights, bool trains)
      : data_(data), trained_(trained), weights_(printable(weights.string())), trains_(trains) {}

  void follow(const char* key, bool in_any_order = false) {
    const Document* wanted = stated(trained_, key);
    const Document* own = stated(data_, key);
    if (wanted == nullptr) return;
    if (own == nullptr || has_same_items(*own, *wanted, in_any_order)) return data_.set(key, *wanted);
    differ(key, *own, *wanted);
  }

  void follow_features() {
    const Document* wanted = stated(trained_, "features");
    const Document* own = stated(data_, "features");
    if (wanted != nullptr && own != nullptr && own->kind == Kind::List &&
        has_same_items(*own, *wanted, true)) {
      for (Document& entry : data_.children) {
        if (entry.key == "mean" || entry.key == "std")
          reorder_as(*wanted, *own, stated(trained_, "categories"), entry);
        if (entry.key == "missing") reorder_as(*wanted, *own, nullptr, entry);
      }
    }
    const Document* missing = stated(data_, "missing");
    if (wanted != nullptr && own == nullptr && missing != nullptr && missing->kind == Kind::List) {
      throw bad_input(fmt::format("{}: data.missing is a list, and {} decides the order of the columns",
                                  missing->origin, weights_),
                      "list the columns under data.features, in the order of data.missing");
    }
    follow("features", true);
    follow("categories", true);
  }

  // Another vocabulary would give each token another's embedding.
  void follow_text() {
    const Document* wanted = stated(trained_, "text");
    const Document* own = stated(data_, "text");
    if (wanted == nullptr || wanted->find("vocabulary") == nullptr ||
        (own != nullptr && own->kind != Kind::Map))
      return;
    for (const char* key : {"unit", "length", "vocabulary"}) {
      const Document* trained = wanted->find(key);
      own = stated(data_, "text");
      const Document* given = own != nullptr ? stated(*own, key) : nullptr;
      if (trained == nullptr) continue;
      if (given == nullptr || given->kind != trained->kind) {
        data_.set(std::string("text.") + key, *trained);
      } else if (std::string_view(key) != "length" &&
                 !std::ranges::equal(items_of(*given), items_of(*trained))) {
        differ((std::string("text.") + key).c_str(), *given, *trained);
      }
    }
  }

  void follow_classes() {
    const Document* wanted = stated(trained_, "classes");
    const Document* own = stated(data_, "classes");
    if (wanted != nullptr && own != nullptr && parse_integer(own->text) == std::ssize(wanted->children))
      data_.erase("classes");
    follow("classes", true);
    follow("positive", true);
  }

  void follow_scaling() {
    const Document* own = stated(data_, "standardize");
    const Document* mean = stated(trained_, "mean");
    const bool learns = own != nullptr && own->text == "features";
    if (own != nullptr && own->text == "image" && stated(trained_, "standardize") == nullptr) {
      differ("standardize", *own, Document::scalar("none"));
    }
    follow("standardize");
    follow("divisor");
    if (learns && mean != nullptr && mean->kind != Kind::List)
      return differ("standardize", *own, Document::scalar("none"));
    follow("mean");
    follow("std");
  }

 private:
  void differ(const char* key, const Document& own, const Document& wanted) const {
    const std::string difference =
        fmt::format("{}: data.{} is {}, but {} was trained with {}", own.origin, key,
                    in_quotes(own.to_yaml()), weights_, in_quotes(wanted.to_yaml()));
    if (trains_) return log::warning(difference);
    throw bad_input(difference, "remove the key, and that of the weights is used");
  }

  Document& data_;
  const Document& trained_;
  std::string weights_;
  bool trains_;
};

}  // namespace

std::string trained_data_of(const Job& job, const std::vector<std::string>& columns) {
  const Document& data = *job.resolved.find("data");
  Document kept = Document::map();
  if (!columns.empty()) kept.set("features", Document::list(columns));
  for (const char* key :
       {"features", "categories", "classes", "positive", "divisor", "mean", "std", "standardize", "text"}) {
    const Document* value = data.find(key);
    // A count of classes is in the model's shape, and learnt scaling is in mean and std.
    const bool adds_nothing = value == nullptr || (value->key == "classes" && value->kind != Kind::List) ||
                              (value->key == "standardize" && value->text != "image");
    if (!adds_nothing) kept.set(key, *value);
  }
  return kept.to_yaml();
}

void follow_trained_data(Document& job, const std::string& trained, const Path& weights, bool trains) {
  const auto data = std::ranges::find(job.children, "data", &Document::key);
  if (data == job.children.end() || data->kind != Kind::Map || stated(*data, "synthetic") != nullptr) return;
  const Document terms = parse_document(trained, printable(weights.string()));
  TermFollower follower(*data, terms, weights, trains);
  follower.follow_features();
  follower.follow_text();
  const Document* loss = stated(job, "loss");
  if (loss != nullptr && loss->kind == Kind::Map) loss = stated(*loss, "kind");
  if (loss == nullptr || loss->text != "mse") follower.follow_classes();
  follower.follow_scaling();
}

}  // namespace covey
