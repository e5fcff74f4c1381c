#include "model/import/torch/call.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/text.h"

namespace covey::torch {
namespace {

using Kind = Argument::Kind;

constexpr size_t kLongestList = 1024;

Error unsupported_form(const std::string& key) {
  return unsupported(
      fmt::format("its argument {} is missing, or of a form that is not supported", in_quotes(key)));
}

}  // namespace

bool Call::has(const std::string& key) {
  read_.insert(key);
  return node_.arguments.contains(key) && node_.arguments.at(key).kind != Kind::None;
}

const Argument& Call::argument(const std::string& key, Kind kind) {
  if (!has(key, kind)) throw unsupported_form(key);
  return node_.arguments.at(key);
}

const std::vector<std::string>& Call::names(const std::string& key, Kind kind) {
  const std::vector<std::string>& found = argument(key, kind).names;
  if (found.empty() || found.size() > kLongestList) throw unsupported_form(key);
  return found;
}

const std::string& Call::self_name() {
  return names(has("input") ? "input" : "self", Kind::Tensors).front();
}

std::vector<Traced> Call::tensors(const std::string& key) {
  std::vector<Traced> found;
  for (const std::string& name : names(key, Kind::Tensors)) found.push_back(scope_.read(name));
  return found;
}

std::vector<std::optional<Traced>> Call::optional_tensors(const std::string& key) {
  std::vector<std::optional<Traced>> found;
  for (const std::string& name : names(key, Kind::Tensors)) {
    found.push_back(name.empty() ? std::nullopt : std::optional(scope_.read(name)));
  }
  return found;
}

Traced Call::operand(const std::string& key) {
  if (has(key, Kind::Tensors)) return tensor(key);
  if (!is_loss() || has_plain_number(key)) return scalar(number(key));
  return scaled({batch_size(graph(), {})}, static_cast<float>(integer(key)) / static_cast<float>(batch()));
}

std::set<int> Call::named_axes() {
  const Traced x = self();
  std::set<int> axes;
  // PyTorch lets a single number have an axis 0 or -1.
  for (const int64_t number : has("dim") && rank(x) > 0 ? integers("dim") : Shape())
    axes.insert(axis(number, rank(x)));
  return axes.empty() ? all_axes(x) : axes;
}

ParameterId Call::as_parameter(const std::string& name, const std::string& key) {
  const ParameterId id = scope_.parameter(name);
  if (id != kNoParameter && !graph().has_role(id, Parameter::Role::OnHost)) return id;
  const Traced computed = scope_.read(name);
  if (computed.batch_axis != kNoAxis || !graph().value(computed.value).is_shared) {
    throw unsupported(fmt::format(
        "its {} is computed from the examples, or by a layer; only arithmetic on weights is supported there",
        key));
  }
  return graph().add_computed(computed.value);
}

std::vector<ParameterId> Call::parameters(const std::string& key) {
  std::vector<ParameterId> found;
  for (const std::string& name : names(key, Kind::Tensors)) found.push_back(as_parameter(name, key));
  return found;
}

float Call::number(const std::string& key, std::optional<float> fallback) {
  if (fallback && !has(key)) return *fallback;
  const Argument& found = argument(key, Kind::Numbers);
  if (found.symbolic) throw unsupported("it computes with the size of the batch");
  if (found.numbers.size() != 1) throw unsupported_form(key);
  const double value = found.numbers.front();
  return static_cast<float>(std::abs(value) > FLT_MAX ? value * HUGE_VAL : value);
}

Shape Call::integers(const std::string& key) {
  const std::vector<double> given = numbers(key);
  if (given.size() > kLongestList) throw unsupported_form(key);
  Shape values;
  for (const double value : given) {
    if (value != std::trunc(value)) throw unsupported_form(key);
    values.push_back(static_cast<int64_t>(std::clamp(value, -0x1p50, 0x1p50)));
  }
  return values;
}

int64_t Call::integer(const std::string& key, std::optional<int64_t> fallback) {
  if (fallback && !has(key)) return *fallback;
  const Shape values = integers(key);
  if (values.size() != 1) throw unsupported_form(key);
  return values.front();
}

std::string Call::text(const std::string& key, const std::string& fallback) {
  return has(key) ? names(key, Kind::Text).front() : fallback;
}

const std::string& Call::result_name(size_t output) const {
  require_fit(output < node_.outputs.size(), "it has too few results");
  return node_.outputs[output];
}

const TensorFacts& Call::facts(const std::string& name) const {
  if (!exported_.facts.contains(name)) throw unsupported("a tensor's type or size is not supported");
  return exported_.facts.at(name);
}

void Call::give(const Traced& result) {
  if (!in_place()) return scope_.define(result_name(0), result);
  require_fit(shape(result) == shape(self()), "an op in place changes its tensor's shape");
  scope_.overwrite(self_name(), result);
  give_self();
}

void Call::require_known_axes() {
  const bool counts_axes =
      node_.op == "aten.t" || std::ranges::any_of(node_.arguments, [](const auto& entry) {
        return entry.first.find("dim") != std::string::npos || entry.first == "source";
      });
  if (batch() != 1 || !counts_axes) return;
  for (const auto& [key, value] : node_.arguments) {
    if (value.kind != Kind::Tensors) continue;
    for (const std::string& name : value.names) {
      if (rank(scope_.read(name)) == std::ssize(facts(name).shape)) continue;
      throw bad_input("its axes are ambiguous, since a squeeze has removed the batch of 1",
                      "export the model with a batch of 2");
    }
  }
}

void Call::require_plain_batch() const {
  const std::string_view op = node_.name();
  const bool is_view = op == "view" || op == "reshape";
  for (const auto& [key, value] : node_.arguments) {
    for (const std::string& name : value.kind == Kind::Tensors ? value.names : std::vector<std::string>()) {
      const std::optional<Traced> read = scope_.peek(name);
      if (!read) continue;
      if (read->batch_outer > 1 && !is_view && !(op == "linear" && key == "input")) {
        throw mixes_examples(
            fmt::format("a view has left it shape {}, in which the batch is folded behind another axis",
                        to_string(exported_shape(*read))));
      }
      // A loss is exported with a batch whose size divides no other.
      const bool is_sized_by_batch =
          is_loss() && std::ranges::any_of(shape(*read), [&](int64_t size) { return size % batch() == 0; });
      if (is_sized_by_batch && !(read->counts && (is_view || op == "unsqueeze" || op == "index"))) {
        throw mixes_examples(
            "it compares or counts the examples one by one; a loss can only sum or average over them");
      }
    }
  }
}

void Call::require_all_read() const {
  for (const auto& [key, value] : node_.arguments) {
    if (value.kind != Kind::None && !read_.contains(key)) {
      throw unsupported(fmt::format("its argument {} is not supported", in_quotes(key)));
    }
  }
}

}  // namespace covey::torch
