#include "data/formats/leaf_examples.h"

#include "base/text.h"

namespace covey {

LeafExamples::LeafExamples(const std::string& origin)
    : x_{"x", {origin, kFloat32, {}, {}}},
      y_{"y", {origin, kFloat64, {}, {}}},
      text_labels_(origin),
      clients_(origin) {}

void LeafExamples::begin_user(const std::string& file, const std::string& user) {
  file_ = file;
  user_ = user;
  x_.count = y_.count = 0;
}

int64_t LeafExamples::end_user() {
  if (x_.count != y_.count) {
    throw bad_input(fmt::format("{}: the user {} has {} examples in 'x', but {} in 'y'", file_,
                                in_quotes(user_), x_.count, y_.count),
                    "give each example one label");
  }
  if (x_.count > 0) clients_.add(user_, x_.count);
  return x_.count;
}

void LeafExamples::begin_field(bool is_input) {
  is_input_ = is_input;
}

void LeafExamples::open_list() {
  count_item();
  open_lists_.push_back(0);
}

void LeafExamples::close_list() {
  std::optional<Shape>& shape = (is_input_ ? x_ : y_).shape;
  if (!shape || open_lists_.size() > shape->size()) throw uneven();
  int64_t& size = (*shape)[open_lists_.size() - 1];
  if (size == 0) size = open_lists_.back();
  if (size != open_lists_.back()) throw uneven();
  open_lists_.pop_back();
}

void LeafExamples::add_number(double value) {
  count_value();
  if (is_input_) return append(x_.array, static_cast<float>(value));
  if (text_labels_.size() > 0) throw fault("a number among text labels", "write all labels alike");
  append(y_.array, value);
}

void LeafExamples::add_text(const std::string& text) {
  count_value();
  if (is_input_ || !open_lists_.empty()) {
    throw fault(fmt::format("the text {}, expected numbers", in_quotes(text)),
                "for text, set data.text; put images, such as CelebA's, in folders by client and class");
  }
  if (!y_.array.bytes.empty()) throw fault("text among numbered labels", "write all labels alike");
  text_labels_.add(text);
}

void LeafExamples::count_item() {
  ++(open_lists_.empty() ? (is_input_ ? x_ : y_).count : open_lists_.back());
}

void LeafExamples::count_value() {
  count_item();
  std::optional<Shape>& shape = (is_input_ ? x_ : y_).shape;
  if (!shape) shape = Shape(open_lists_.size(), 0);
  if (shape->size() != open_lists_.size()) throw uneven();
}

Error LeafExamples::fault(const std::string& problem, const char* hint) const {
  const Values& values = is_input_ ? x_ : y_;
  return bad_input(fmt::format("{}: example {} (counted from 0) of the user {} has, in '{}', {}", file_,
                               values.count - 1, in_quotes(user_), values.name, problem),
                   hint);
}

Error LeafExamples::uneven() const {
  const std::optional<Shape>& shape = (is_input_ ? x_ : y_).shape;
  return fault(shape ? "another shape than the first example's, " + to_string(*shape) : "an empty list",
               "pad or cut the examples to one shape");
}

Split LeafExamples::finish() && {
  for (Values* values : {&x_, &y_}) {
    values->array.shape = values->shape.value_or(Shape());
    values->array.shape.insert(values->array.shape.begin(), clients_.size());
  }
  return {std::move(x_.array), text_labels_.size() > 0 ? text_labels_.as_text() : Column{std::move(y_.array)},
          clients_.as_text()};
}

}  // namespace covey
