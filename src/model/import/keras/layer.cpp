#include "model/import/keras/layer.h"

#include <algorithm>
#include <numeric>

#include "base/json.h"
#include "base/text.h"

namespace covey::keras {
namespace {

constexpr int64_t kLargestSize = 1 << 24;

bool is_switched_off(const Json& value) {
  return value.is_null() || value == false || value == 0;
}

Error unhonoured_setting(const std::string& key, const Json& value) {
  const std::string shown = in_quotes(json_text(value.contains("class_name") ? value["class_name"] : value));
  return unhonoured(fmt::format("its {} of {} is not supported", printable(key), shown),
                    key.ends_with("_regularizer") ? "remove it; local.weight_decay penalises all the weights"
                                                  : "change or remove that");
}

// Lists within lists, or one of Keras's wrappers around them.
void read_numbers(const Json& given, size_t depth, Shape& shape, std::vector<float>& values) {
  if (given.is_object()) return read_numbers(given.at("config").at("value"), depth, shape, values);
  if (!given.is_array())
    return values.push_back(given.is_boolean() ? static_cast<float>(given == true) : given.get<float>());
  if (shape.size() == depth) shape.push_back(std::ssize(given));
  for (const Json& item : given) read_numbers(item, depth + 1, shape, values);
}

}  // namespace

Error unhonoured(const std::string& problem, const std::string& remedy) {
  return bad_input(
      problem,
      remedy +
          " (docs/keras.md lists what is supported), or train with your own script through trainer.command");
}

ParameterId Weights::add(const std::string& name, const std::string& path, const Form& form) {
  ++uses_;
  if (by_path_.contains(path)) {
    require_fit(by_path_.at(path).form.shape == form.shape, "its inputs differ in width from call to call");
    return by_path_.at(path).id;
  }
  require_fit(paths_.emplace(name, path).second, "another layer has its name");
  const ParameterId id = graph_.add_parameter({.name = name,
                                               .shape = form.taken.empty() ? form.shape : form.taken,
                                               .role = form.role,
                                               .type = form.type});
  by_path_[path] = {id, form};
  return id;
}

ArrayPaths Weights::finish() {
  for (const auto& [path, added] : by_path_) {
    Parameter& parameter = graph_.parameter(added.id);
    if (!added.form.order.empty()) {
      const std::vector<Digits> axes = parameter.layout().split(parameter.shape).value();
      Digits digits;
      for (const int axis : added.form.order)
        digits.insert(digits.end(), axes[axis].begin(), axes[axis].end());
      parameter.demanded_layout = Layout(digits);
    }
    parameter.shape = added.form.shape;
  }
  return paths_;
}

Layer Layer::inner(const std::string& key, const std::string& group) {
  Layer wrapped(translation_, setting(key).at("config"), name_ + "/" + group, path_ + "/" + group,
                arguments_);
  // The wrapper answers for those.
  for (const auto& [name, value] : arguments_.named.items()) wrapped.read_arguments_.insert(name);
  for (size_t place = 0; place < arguments_.positional.size(); ++place) wrapped.read_places_.insert(place);
  return wrapped;
}

const Json& Layer::setting(const std::string& key) {
  static const Json absent;
  read_.insert(key);
  return config_.contains(key) ? config_[key] : absent;
}

Shape Layer::sizes(const std::string& key, size_t axes) {
  const Json& given = setting(key);
  Shape values;
  for (const Json& item : given.is_array() ? given : Json::array({given})) {
    if (!item.is_number_integer() || item < 1 || item > kLargestSize) throw unhonoured_setting(key, given);
    values.push_back(item);
  }
  if (values.size() != 1 && values.size() != axes) throw unhonoured_setting(key, given);
  values.resize(axes, values.front());
  return values;
}

void Layer::require(const std::string& key, const Json& honoured) {
  if (!setting(key).is_null() && setting(key) != honoured) throw unhonoured_setting(key, setting(key));
}

int Layer::axis(const Json& number, int rank) {
  if (!number.is_number_integer() || number < -rank || number > rank || number == 0)
    throw unhonoured(
        fmt::format("its axis {} is the batch's, or none of its input's", in_quotes(json_text(number))));
  return number < 0 ? number.get<int>() + rank : number.get<int>() - 1;
}

std::vector<int> Layer::axes(const std::string& key, int rank) {
  std::set<int> found;
  for (const Json& number : setting(key).is_array() ? setting(key) : Json::array({setting(key)}))
    found.insert(axis(number, rank));
  return {found.begin(), found.end()};
}

const Json& Layer::argument(size_t place, const std::string& name) {
  static const Json absent;
  read_places_.insert(place);
  read_arguments_.insert(name);
  if (place < arguments_.positional.size()) return arguments_.positional[place];
  return arguments_.named.contains(name) ? arguments_.named[name] : absent;
}

Results Layer::tensors_in(const Json& argument) const {
  if (argument.contains("tensor")) return {arguments_.tensors.at(argument["tensor"])};
  Results found;
  if (!argument.is_structured()) return found;
  for (const Json& item : argument) std::ranges::copy(tensors_in(item), std::back_inserter(found));
  return found;
}

Tensor Layer::input() {
  const Results all = inputs();
  require_fit(all.size() == 1, "it takes one tensor");
  return all[0];
}

ValueId Layer::operand(const Json& given, int rank) const {
  if (given.contains("tensor")) {
    const Tensor tensor = tensors_in(given)[0];
    require_fit(this->rank(tensor) == rank, "its tensors differ in their number of axes");
    return tensor.value;
  }
  Shape shape;
  std::vector<float> values;
  read_numbers(given, 0, shape, values);
  if (std::ssize(shape) == rank + 1 && shape[0] == 1) shape.erase(shape.begin());
  require_fit(std::ssize(shape) <= rank && !values.empty() && element_count(shape) == std::ssize(values),
              "its constant does not fit its input");
  return with_rank(graph(), constant(graph(), shape, std::move(values)), rank);
}

ParameterId Layer::weight(const std::string& name, Weights::Form form, const std::string& group) {
  if (form.role == Parameter::Role::Trained && !is_trainable()) form.role = Parameter::Role::Frozen;
  const std::string path =
      fmt::format("{}/{}vars/{}", path_, group.empty() ? "" : group + "/", weight_counts_[group]++);
  return translation_.weights.add(name_ + "/" + name, path, form);
}

void Layer::note_use(const Tensor& tensor, FirstUse use) const {
  std::set<ValueId> sources{tensor.value};
  for (size_t index = graph().ops().size(); index-- > 0;) {
    const Op& op = *graph().ops()[index];
    const bool moves = op.kind == "view" || op.kind == "arrange";
    if (sources.contains(op.output) && (use == FirstUse::Embedding ? moves : op.parameters.empty()))
      sources.insert(op.inputs.begin(), op.inputs.end());
  }
  Imported& imported = translation_.imported;
  if (!sources.contains(translation_.first_input)) {
    imported.embeds = imported.embeds || use == FirstUse::Embedding;
  } else if (imported.first_use == FirstUse::Other) {
    imported.first_use = use;
  }
}

void Layer::note_scaling(const Tensor& tensor, const Json& constant, bool is_factor) const {
  constexpr float kLeastPixelDivisor = 10;
  Shape shape;
  std::vector<float> values;
  read_numbers(constant, 0, shape, values);
  if (std::ranges::any_of(values, [&](float value) {
        return (is_factor ? 1 / std::abs(value) : std::abs(value)) > kLeastPixelDivisor;
      }))
    note_use(tensor, FirstUse::Rescaling);
}

void Layer::require_all_read() const {
  const Json& policy = config_.contains("dtype") ? config_["dtype"] : Json();
  const Json type = policy.is_object() ? policy.at("config").value("name", Json()) : policy;
  if (!type.is_null() && type != "float32") throw unhonoured_setting("dtype", type);
  if (policy.is_object() && policy.value("module", Json()) != "keras")
    throw unhonoured_setting("dtype", policy);
  const std::set<std::string> harmless{"name",     "trainable",         "dtype",       "seed",
                                       "autocast", "batch_input_shape", "input_length"};
  for (const auto& [key, value] : config_.items()) {
    if (!read_.contains(key) && !harmless.contains(key) && !is_switched_off(value))
      throw unhonoured_setting(key, value);
  }
  for (const auto& [key, value] : arguments_.named.items()) {
    const bool is_off =
        value.is_array() ? std::ranges::all_of(value, is_switched_off) : is_switched_off(value);
    if (!read_arguments_.contains(key) && !is_off)
      throw unhonoured(fmt::format("its argument {} is not supported", in_quotes(key)));
  }
  for (size_t place = 0; place < arguments_.positional.size(); ++place) {
    if (!read_places_.contains(place))
      throw unhonoured(fmt::format("its argument number {} is not supported", place + 1));
  }
}

ValueId with_rank(Graph& graph, ValueId input, int rank) {
  Shape shape = graph.value(input).shape;
  shape.insert(shape.begin(), std::max<int64_t>(0, rank - std::ssize(shape)), 1);
  return reshape(graph, input, shape);
}

ValueId moved(Graph& graph, ValueId input, int from, int to) {
  std::vector<int> order(graph.value(input).shape.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return from == to ? input : permute(graph, input, order);
}

}  // namespace covey::keras
