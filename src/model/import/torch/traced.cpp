#include "model/import/torch/traced.h"

#include <algorithm>
#include <numeric>

namespace covey::torch {

Error mixes_examples(const std::string& problem) {
  return bad_input(problem,
                   "every example must be computed on its own, apart from BatchNorm; keep the batch as an "
                   "axis of its own, as in x.view(x.size(0), -1)");
}

Error unsupported(const std::string& problem) {
  return bad_input(problem, "rewrite that part of the model");
}

Shape BatchRules::exported_shape(const Traced& tensor) const {
  Shape sizes = shape(tensor);
  if (tensor.batch_axis != kNoAxis) sizes[tensor.batch_axis] *= batch_;
  return sizes;
}

int BatchRules::axis(int64_t number, int rank) {
  require_fit(number >= -rank && number < rank,
              fmt::format("a tensor of {} axes has no axis {}", rank, number));
  return static_cast<int>(number < 0 ? number + rank : number);
}

int BatchRules::own_axis(int64_t number, const Traced& tensor) const {
  const int found = axis(number, rank(tensor));
  if (found == tensor.batch_axis) {
    throw mixes_examples(fmt::format("it works along axis {}, which is the batch", found));
  }
  return found;
}

Traced BatchRules::view(const Traced& tensor, Shape sizes, int likely_axis) const {
  const Shape before = exported_shape(tensor);
  const std::string request = fmt::format("a view of {} as {}", to_string(before), to_string(sizes));
  const auto open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 1;
  require_fit(std::ranges::all_of(sizes, [](int64_t size) { return size >= 1; }),
              request + " is empty or undefined");
  if (open != sizes.end()) *open = element_count(before) / element_count(sizes);
  require_fit(element_count(sizes) == element_count(before), request + " changes its size");

  Traced result = tensor;
  if (tensor.batch_axis != kNoAxis) {
    const int64_t outer =
        element_count({before.begin(), before.begin() + tensor.batch_axis}) * tensor.batch_outer;
    const auto folded_at = [&](int at) { return outer / element_count({sizes.begin(), sizes.begin() + at}); };
    std::vector<int> fitting;
    for (int at = 0; at < std::ssize(sizes); ++at) {
      if (outer % element_count({sizes.begin(), sizes.begin() + at}) == 0 &&
          sizes[at] % (folded_at(at) * batch_) == 0) {
        fitting.push_back(at);
      }
    }
    if (fitting.empty()) {
      throw mixes_examples(
          fmt::format("{} is ambiguous: none of its axes is the batch of {}", request, batch_));
    }
    result.batch_axis = std::ranges::min(fitting, {}, [&](int at) {
      return std::tuple(folded_at(at), sizes[at] != batch_, at != open - sizes.begin(), at != likely_axis);
    });
    result.batch_outer = folded_at(result.batch_axis);
    sizes[result.batch_axis] /= batch_;
  }
  result.value = reshape(graph_, tensor.value, sizes);
  return result;
}

Traced BatchRules::permuted(const Traced& tensor, const std::vector<int>& order) const {
  const auto place = std::ranges::find(order, tensor.batch_axis);
  return {permute(graph_, tensor.value, order),
          place == order.end() ? kNoAxis : static_cast<int>(place - order.begin())};
}

void BatchRules::align(std::vector<Traced>& tensors) const {
  int most = 0;
  for (const Traced& tensor : tensors) most = std::max(most, rank(tensor));
  std::optional<Traced> batched;
  for (Traced& tensor : tensors) {
    Shape sizes = shape(tensor);
    const int added = most - rank(tensor);
    sizes.insert(sizes.begin(), added, 1);
    tensor = {reshape(graph_, tensor.value, sizes),
              tensor.batch_axis == kNoAxis ? kNoAxis : tensor.batch_axis + added};
    if (tensor.batch_axis != kNoAxis) batched = tensor;
  }
  if (!batched) return;
  const int at = batched->batch_axis;
  for (Traced& tensor : tensors) {
    const bool has_batch_size = shape(tensor)[at] == batch_ * shape(*batched)[at];
    if (tensor.batch_axis == kNoAxis && has_batch_size && is_repeated(tensor, at)) {
      tensor = {slice(graph_, tensor.value, at, 0, shape(*batched)[at]), at};
    }
    // With a batch of 1, a constant cannot have had a row for each example.
    const bool fits = tensor.batch_axis == kNoAxis
                          ? shape(tensor)[at] == 1 || batch_ == 1
                          : tensor.batch_axis == at && shape(tensor)[at] == shape(*batched)[at];
    if (!fits) {
      throw mixes_examples(fmt::format("it joins shapes {} and {}, which do not have the batch on one axis",
                                       to_string(exported_shape(*batched)),
                                       to_string(exported_shape(tensor))));
    }
    tensor.batch_axis = at;
  }
}

Traced BatchRules::with_axis(const Traced& tensor, int place) const {
  Shape sizes = shape(tensor);
  require_fit(place >= 0 && place <= std::ssize(sizes), "its tensor has too few axes");
  sizes.insert(sizes.begin() + place, 1);
  return {reshape(graph_, tensor.value, sizes), tensor.batch_axis + (tensor.batch_axis >= place ? 1 : 0)};
}

Traced BatchRules::without_axis(const Traced& tensor, int place) const {
  Shape sizes = shape(tensor);
  require_fit(place >= 0 && place < std::ssize(sizes), "its tensor has too few axes");
  sizes.erase(sizes.begin() + place);
  return {reshape(graph_, tensor.value, sizes), tensor.batch_axis - (tensor.batch_axis > place ? 1 : 0)};
}

bool BatchRules::is_repeated(const Traced& tensor, int place) const {
  if (shape(tensor)[place] == 1) return true;
  const auto maker = std::ranges::find(graph_.ops(), tensor.value, &Op::output);
  return maker != graph_.ops().end() && (*maker)->kind == "expand" &&
         graph_.value((*maker)->inputs[0]).shape[place] == 1;
}

}  // namespace covey::torch
