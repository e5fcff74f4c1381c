// Reads the JSON of the export schema, major version 8.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "model/import/torch/archive.h"
#include "model/import/torch/schema.h"
#include "model/unsupported.h"

namespace covey::torch {
namespace {

using Json = nlohmann::json;
using Kind = Argument::Kind;

constexpr size_t kMostNodes = 5000;
constexpr size_t kMostAxes = 16;
constexpr size_t kLongestName = 150;

std::optional<ElementType> type_of(const Json& json) {
  const auto code = static_cast<int>(std::clamp(json.get<double>(), 0.0, 1024.0));
  return types_by_code().contains(code) ? std::optional(types_by_code().at(code)) : std::nullopt;
}

// JSON has no infinity, so PyTorch writes one as text.
double number_of(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return value.get<double>();
  return value == "Infinity" ? HUGE_VAL : value == "-Infinity" ? -HUGE_VAL : NAN;
}

// A size that depends on the data has no hint, and is given as -1.
int64_t size_of(const Json& size) {
  const Json& known = size.contains("as_expr") ? size.at("as_expr").at("hint") : size;
  return known.is_null() ? -1
                         : static_cast<int64_t>(std::clamp(known.at("as_int").get<double>(), -1.0, 0x1p53));
}

std::optional<TensorFacts> facts_of(const Json& meta) {
  const std::optional<ElementType> type = type_of(meta.at("dtype"));
  if (!type) return std::nullopt;
  TensorFacts facts{*type, {}, {}};
  for (const Json& size : meta.at("sizes")) facts.shape.push_back(size_of(size));
  for (const Json& stride : meta.at("strides")) facts.strides.push_back(size_of(stride));
  const auto unknown = [](int64_t size) { return size < 0; };
  if (facts.shape.size() != facts.strides.size() || facts.shape.size() > kMostAxes ||
      std::ranges::any_of(facts.shape, unknown) || std::ranges::any_of(facts.strides, unknown)) {
    return std::nullopt;
  }
  return facts;
}

// The innermost of "key,path,class;key,path,class;...".
void read_module(const Json& metadata, Node& node) {
  const std::string stack = metadata.value("nn_module_stack", "");
  const std::vector<std::string> parts = split(stack.substr(stack.rfind(';') + 1), ',');
  if (parts.size() != 3) return;
  node.module_path = printable(parts[1]).substr(0, kLongestName);
  node.module_type = printable(parts[2].substr(parts[2].rfind('.') + 1)).substr(0, kLongestName);
}

// An export keeps a custom Function's forward and drops its backward. Two signs of one remain: a call such as
// Reverse.apply(x) among the source lines, and x.view_as(x), which is how a Function or a module's backward
// hook passes a tensor on. Covey's own exports have been compared with their module, and have no source
// lines.
std::string lost_backward(const Node& node, std::string_view trace) {
  if (trace.empty()) return "";
  const std::string_view callers = trace.substr(0, trace.rfind("File \""));
  if (const size_t end = callers.rfind(".apply("); end != std::string_view::npos) {
    size_t start = end;
    while (start > 0 &&
           (std::isalnum(static_cast<unsigned char>(callers[start - 1])) != 0 || callers[start - 1] == '_')) {
      --start;
    }
    const std::string name(callers.substr(start, std::min(end - start, kLongestName)));
    if (name != lower_case(name)) return "the autograd.Function " + name;
  }
  const auto& arguments = node.arguments;
  const bool views_itself = node.op == "aten.view_as" && arguments.contains("self") &&
                            arguments.contains("other") &&
                            arguments.at("self").names == arguments.at("other").names;
  return views_itself ? "an autograd.Function or a backward hook" : "";
}

class Reader {
 public:
  Reader(const Path& path, const std::string& origin) : archive_(path, origin) { exported_.origin = origin; }

  Exported read() {
    try {
      const Json model = parse("models/model.json");
      require_schema(model);
      const Json& graph = model.at("graph_module").at("graph");
      read_graph(graph);
      read_signature(model.at("graph_module").at("signature"));
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      throw archive_.damaged(fmt::format("{}: {}", place_, printable(what.substr(what.find(']') + 2, 200))));
    }
    return std::move(exported_);
  }

 private:
  Json parse(const std::string& member) {
    place_ = member;
    return Json::parse(archive_.read_json_text(member));
  }

  void require_schema(const Json& model) const {
    const double major = model.at("schema_version").at("major").get<double>();
    if (major == kSchema) return;
    throw bad_input(fmt::format("{} has export schema {}, and this Covey reads schema {}", exported_.origin,
                                major, kSchema),
                    "export it with PyTorch 2.9 to 2.13, or upgrade Covey");
  }

  Argument argument_of(const Json& wrapped) const {
    if (!wrapped.is_object() || wrapped.size() != 1) {
      throw archive_.damaged(place_ + ": an argument has no type");
    }
    const std::string& tag = wrapped.begin().key();
    const Json& value = wrapped.begin().value();
    if (tag == "as_none") return {Kind::None};
    if (tag == "as_string") return {Kind::Text, {value.get<std::string>()}};
    Argument argument;
    const auto for_each_item = [&](Kind kind, const auto& take) {
      argument.kind = kind;
      if (!value.is_array()) return take(value);
      for (const Json& item : value) take(item);
    };
    if (tag == "as_tensor" || tag == "as_tensors") {
      for_each_item(Kind::Tensors,
                    [&](const Json& item) { argument.names.push_back(item.at("name").get<std::string>()); });
    } else if (tag == "as_optional_tensors") {
      for_each_item(Kind::Tensors, [&](const Json& item) {
        argument.names.push_back(
            item.contains("as_tensor") ? item.at("as_tensor").at("name").get<std::string>() : "");
      });
    } else if (tag == "as_sym_int" || tag == "as_sym_ints") {
      for_each_item(Kind::Numbers, [&](const Json& item) {
        const bool named = item.contains("as_name");
        argument.symbolic = argument.symbolic || named;
        argument.numbers.push_back(
            named ? static_cast<double>(size_of(sizes_->at(item.at("as_name").get<std::string>())))
                  : number_of(item.at("as_int")));
      });
    } else if (tag == "as_int" || tag == "as_ints" || tag == "as_float" || tag == "as_floats" ||
               tag == "as_bool") {
      for_each_item(Kind::Numbers, [&](const Json& item) { argument.numbers.push_back(number_of(item)); });
    }
    return argument;
  }

  Node node_of(const Json& json) const {
    Node node;
    node.op = json.at("target").get<std::string>();
    if (node.op.starts_with("torch.ops.")) node.op.erase(0, std::string_view("torch.ops.").size());
    if (node.op.starts_with("aten.")) node.op.resize(std::min(node.op.size(), node.op.find('.', 5)));
    read_module(json.at("metadata"), node);
    for (const Json& input : json.at("inputs")) {
      node.arguments[input.at("name").get<std::string>()] = argument_of(input.at("arg"));
    }
    for (const Json& output : json.at("outputs")) {
      const Argument result = argument_of(output);
      if (result.kind == Kind::Tensors) {
        node.outputs.insert(node.outputs.end(), result.names.begin(), result.names.end());
      }
    }
    node.lost_backward = lost_backward(node, json.at("metadata").value("stack_trace", ""));
    return node;
  }

  void read_graph(const Json& graph) {
    const Json& nodes = graph.at("nodes");
    if (nodes.size() > kMostNodes) {
      throw Unsupported(bad_input(
          fmt::format("{} has {} ops, and the limit is {}", exported_.origin, nodes.size(), kMostNodes),
          "use a smaller model"));
    }
    sizes_ = &graph.at("sym_int_values");
    for (const auto& [name, meta] : graph.at("tensor_values").items()) {
      if (const std::optional<TensorFacts> facts = facts_of(meta)) exported_.facts[name] = *facts;
    }
    for (const Json& node : nodes) {
      place_ = fmt::format("models/model.json, op {}", exported_.nodes.size() + 1);
      exported_.nodes.push_back(node_of(node));
    }
  }

  void read_signature(const Json& signature) {
    const std::string constants = "data/constants/model_constants_config.json";
    configs_["data/weights/"] = parse("data/weights/model_weights_config.json");
    if (archive_.has(constants)) configs_["data/constants/"] = parse(constants);
    place_ = "the model's signature";
    for (const Json& spec : signature.at("input_specs")) {
      for (const auto& [kind, details] : spec.items()) {
        if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
          read_entry(kind, details);
        } else if (kind == "user_input") {
          const Argument input = argument_of(details.at("arg"));
          if (input.kind == Kind::Tensors) {
            exported_.inputs.insert(exported_.inputs.end(), input.names.begin(), input.names.end());
          }
        }
      }
    }
    for (const Json& spec : signature.at("output_specs")) {
      if (!spec.contains("user_output")) {
        throw bad_input(exported_.origin + " has been decomposed or made functional, which hides its layers",
                        "save what torch.export.export returns, without run_decompositions");
      }
      const Argument output = argument_of(spec.at("user_output").at("arg"));
      if (output.kind == Kind::Tensors) {
        exported_.outputs.insert(exported_.outputs.end(), output.names.begin(), output.names.end());
      }
    }
  }

  void read_entry(const std::string& kind, const Json& details) {
    StateEntry entry;
    entry.input = details.at("arg").at("name").get<std::string>();
    entry.name = details.at(kind + "_name").get<std::string>();
    entry.saved = kind == "parameter" || (kind == "buffer" && details.at("persistent").get<bool>());
    place_ = "the tensor " + in_quotes(entry.name);
    if (!names_.insert(entry.name).second) throw archive_.damaged(place_ + " is listed twice");
    for (const auto& [folder, config] : configs_) {
      if (!config.at("config").contains(entry.name)) continue;
      const Json& stored = config.at("config").at(entry.name);
      const std::optional<TensorFacts> facts =
          stored.at("use_pickle").get<bool>() ? std::nullopt : facts_of(stored.at("tensor_meta"));
      if (!facts) {
        throw bad_input(
            fmt::format("{}: {} is pickled, or of a type that Covey does not read", exported_.origin, place_),
            "use plain float32 tensors, not quantised, sparse or complex ones, nor subclasses");
      }
      const Json& meta = stored.at("tensor_meta");
      entry.trained = kind == "parameter" && meta.at("requires_grad").get<bool>();
      entry.same_as = archive_.take_tensor(entry.name, folder + stored.at("path_name").get<std::string>(),
                                           *facts, size_of(meta.at("storage_offset")), exported_.tensors);
      return exported_.state.push_back(entry);
    }
    throw archive_.damaged(place_ + " has no data");
  }

  Archive archive_;
  Exported exported_;
  std::string place_;
  const Json* sizes_ = nullptr;
  std::map<std::string, Json> configs_;  // by the folder that holds their tensors
  std::set<std::string> names_;
};

}  // namespace

Exported read_pt2(const Path& path, const std::string& origin) {
  return Reader(path, origin).read();
}

}  // namespace covey::torch
