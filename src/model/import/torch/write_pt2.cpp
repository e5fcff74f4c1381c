// Writes the part of the export schema that read_pt2.cpp reads. It starts from the parsed values, so nothing
// else that the user's file held can reach the result.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "model/import/torch/exported.h"
#include "model/import/torch/schema.h"
#include "tensor/zip.h"

namespace covey::torch {
namespace {

using nlohmann::json;

json tagged(const std::string& tag, json value) {
  json wrapped = json::object();
  wrapped[tag] = std::move(value);
  return wrapped;
}

json written_sizes(const Shape& sizes) {
  json list = json::array();
  for (const int64_t size : sizes) list.push_back(tagged("as_int", size));
  return list;
}

json written_facts(const TensorFacts& facts) {
  const auto code =
      std::ranges::find_if(types_by_code(), [&](const auto& entry) { return entry.second == facts.type; });
  return {{"dtype", code->first},
          {"sizes", written_sizes(facts.shape)},
          {"strides", written_sizes(facts.strides)}};
}

json written_names(const std::vector<std::string>& names) {
  json list = json::array();
  for (const std::string& name : names) list.push_back(tagged("name", name));
  return tagged("as_tensors", std::move(list));
}

json written_number(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

Shape dense_strides(const Shape& shape) {
  Shape strides;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis)
    strides.push_back(element_count({axis + 1, shape.end()}));
  return strides;
}

class Writer {
 public:
  explicit Writer(const Exported& exported) : exported_(exported) {}

  std::string write() {
    use(exported_.inputs);
    use(exported_.outputs);
    for (const Node& node : exported_.nodes) {
      if (!node.has_no_effect()) add_node(node);
    }
    add_state();
    inputs_.push_back(tagged("user_input", tagged("arg", written_names(exported_.inputs))));
    json outputs = json::array();
    outputs.push_back(tagged("user_output", tagged("arg", written_names(exported_.outputs))));

    const json graph = {{"nodes", nodes_}, {"tensor_values", facts_}, {"sym_int_values", sizes_}};
    const json signature = {{"input_specs", inputs_}, {"output_specs", outputs}};
    const json model = {{"schema_version", tagged("major", kSchema)},
                        {"graph_module", {{"graph", graph}, {"signature", signature}}}};
    // A module's name may have been cut short within a character.
    const std::string model_text = model.dump(-1, ' ', false, json::error_handler_t::replace);
    const std::string config_text = tagged("config", config_).dump();
    members_.push_back({"model/models/model.json", std::as_bytes(std::span(model_text))});
    members_.push_back(
        {"model/data/weights/model_weights_config.json", std::as_bytes(std::span(config_text))});
    return encode_zip(members_);
  }

 private:
  void use(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      used_.insert(name);
      if (exported_.facts.contains(name)) facts_[name] = written_facts(exported_.facts.at(name));
    }
  }

  json written_argument(const Argument& argument) {
    if (argument.kind == Argument::Kind::None) return tagged("as_none", true);
    if (argument.kind == Argument::Kind::Other) return tagged("as_other", true);
    if (argument.kind == Argument::Kind::Text) return tagged("as_string", argument.names.front());
    if (argument.kind == Argument::Kind::Tensors) {
      use(argument.names);
      return written_names(argument.names);
    }
    json list = json::array();
    for (const double number : argument.numbers) {
      if (!argument.symbolic) {
        list.push_back(written_number(number));
      } else if (number >= 0 && number <= 0x1p53) {
        const std::string name = std::to_string(static_cast<int64_t>(number));
        sizes_[name] = tagged("as_int", number);
        list.push_back(tagged("as_name", name));
      } else {
        list.push_back(tagged("as_int", written_number(number)));
      }
    }
    return tagged(argument.symbolic ? "as_sym_ints" : "as_floats", std::move(list));
  }

  void add_node(const Node& node) {
    json inputs = json::array();
    for (const auto& [key, argument] : node.arguments) {
      inputs.push_back({{"name", key}, {"arg", written_argument(argument)}});
    }
    use(node.outputs);
    json outputs = json::array();
    outputs.push_back(written_names(node.outputs));
    nodes_.push_back(
        {{"target", node.op},
         {"inputs", inputs},
         {"outputs", outputs},
         {"metadata", tagged("nn_module_stack", "," + node.module_path + "," + node.module_type)}});
  }

  // A tensor that no op reads and no state dict has, such as data kept on the module, is left out.
  void add_state() {
    for (const TensorInfo& tensor : exported_.tensors.entries())
      zeros_.resize(std::max(std::ssize(zeros_), tensor.byte_count()));
    std::map<std::string, std::string> files;
    for (const StateEntry& entry : exported_.state) {
      if (!entry.saved && !used_.contains(entry.input)) continue;
      const TensorInfo& tensor = exported_.tensors.at(entry.same_as.empty() ? entry.name : entry.same_as);
      const auto [file, is_new] = files.try_emplace(tensor.name, "weight_" + std::to_string(files.size()));
      const bool is_weights = entry.saved && tensor.type == kFloat32;
      if (is_new) {
        members_.push_back(
            {"model/data/weights/" + file->second,
             is_weights ? std::span(zeros_).first(tensor.byte_count()) : exported_.tensors.bytes(tensor),
             is_weights});
      }

      json meta = written_facts({tensor.type, tensor.shape, dense_strides(tensor.shape)});
      meta["requires_grad"] = entry.trained;
      meta["storage_offset"] = tagged("as_int", 0);
      config_[entry.name] = {{"path_name", file->second}, {"use_pickle", false}, {"tensor_meta", meta}};

      const std::string kind = entry.trained ? "parameter" : "buffer";
      inputs_.push_back(tagged(
          kind,
          {{"arg", tagged("name", entry.input)}, {kind + "_name", entry.name}, {"persistent", entry.saved}}));
    }
  }

  const Exported& exported_;
  std::set<std::string> used_;  // names in the graph
  json nodes_ = json::array();
  json inputs_ = json::array();
  json facts_ = json::object();
  json sizes_ = json::object();
  json config_ = json::object();
  std::vector<std::byte> zeros_;
  std::vector<ZipMember> members_;
};

}  // namespace

std::string write_pt2(const Exported& exported) {
  return Writer(exported).write();
}

}  // namespace covey::torch
