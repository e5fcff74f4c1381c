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

ParameterId Call::parameter(const std::string& key) {
  const ParameterId id = scope_.parameter(names(key, Kind::Tensors).front());
  if (id == kNoParameter || graph().has_role(id, Parameter::Role::OnHost)) {
    throw unsupported(
        fmt::format("its {} is computed, and must be a float32 parameter or buffer as it is stored", key));
  }
  return id;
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
  const std::vector<double>& numbers = argument(key, Kind::Numbers).numbers;
  if (numbers.size() > kLongestList) throw unsupported_form(key);
  Shape values;
  for (const double value : numbers) {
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

void Call::require_all_read() const {
  for (const auto& [key, value] : node_.arguments) {
    if (value.kind != Kind::None && !read_.contains(key)) {
      throw unsupported(fmt::format("its argument {} is not supported", in_quotes(key)));
    }
  }
}

}  // namespace covey::torch
