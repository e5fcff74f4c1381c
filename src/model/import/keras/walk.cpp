#include "model/import/keras/walk.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace covey::keras {
namespace {

constexpr int kMostCalls = 5000;
constexpr int kMostValues = 50000;
constexpr int kMostPasses = 100;
constexpr size_t kMostReferences = 100;

// An error that already names its layer.
class Placed : public Error {
 public:
  using Error::Error;
};

// Empty for a class of the user's own.
std::string class_of(const Json& layer) {
  const std::string module = layer.contains("module") && layer["module"].is_string() ? layer["module"] : "";
  if (module != "keras" && !module.starts_with("keras.")) return "";
  return (module.find(".ops") != std::string::npos ? "ops." : "") + layer.at("class_name").get<std::string>();
}

// As Keras names a layer's group: conv2d_transpose, p_re_lu.
std::string snake_case(const std::string& name) {
  std::string snake;
  for (size_t at = 0; at < name.size(); ++at) {
    const auto is = [&](size_t place, int (*kind)(int)) {
      return place < name.size() && kind(static_cast<unsigned char>(name[place])) != 0;
    };
    if (at > 0 && is(at, std::isupper) && (is(at + 1, std::islower) || is(at - 1, std::islower)))
      snake += '_';
    snake += name[at];
  }
  return lower_case(snake);
}

// References to results, [layer, call, place], in the order that Keras flattens them.
void list_references(const Json& tree, std::vector<Json>& found) {
  if (tree.is_array() && !tree.empty() && tree[0].is_string()) return found.push_back(tree);
  if (!tree.is_structured()) return;
  for (const Json& item : tree) list_references(item, found);
}

std::vector<Json> references_in(const Json& tree) {
  std::vector<Json> found;
  list_references(tree, found);
  require_fit(found.size() <= kMostReferences,
              fmt::format("it has more than {} inputs or outputs", kMostReferences));
  return found;
}

const Translator& translator_of(const std::string& kind) {
  static const Translators table = [] {
    Translators all;
    for (Translators part : {core_translators(), merge_translators(), norm_translators(),
                             sequence_translators(), window_translators()})
      all.merge(part);
    return all;
  }();
  if (table.contains(kind)) return table.at(kind);
  throw unhonoured(kind.empty() ? "it is a class of your own, and the file does not hold its code"
                                : "this kind of layer is not supported",
                   kind.starts_with("Random") ? "remove it, and use data.augment" : "replace it");
}

const Json& layers_of(const Json& model) {
  const Json& layers = model.at("config").at("layers");
  require_fit(layers.size() <= kMostCalls, fmt::format("it has more than {} layers", kMostCalls));
  std::set<std::string> names;
  for (const Json& layer : layers) {
    const std::string name = layer.contains("name") ? layer["name"] : layer.at("config").at("name");
    require_fit(names.insert(name).second, "two of its layers are named " + in_quotes(name));
  }
  return layers;
}

class Walker {
 public:
  // Where a model lies within another.
  struct Place {
    std::string name = {};
    std::string path = {};
  };

  explicit Walker(Translation& translation) : translation_(translation) {}

  Results run_model(const Json& model, const Place& place, const Arguments& arguments) {
    const Json& layers = layers_of(model);
    std::vector<Place> places;
    std::map<std::string, int> counts;
    for (const Json& layer : layers) {
      const std::string group = snake_case(layer.at("class_name"));
      const int earlier = class_of(layer).starts_with("ops.") ? 0 : counts[group]++;
      places.push_back(
          {place.name + layer.at("config").value("name", group),
           fmt::format("{}layers/{}{}", place.path, group, earlier > 0 ? fmt::format("_{}", earlier) : "")});
    }
    if (class_of(model) == "Functional") return run_functional(model.at("config"), places, arguments);
    Results results = arguments.tensors;
    for (size_t index = 0; index < layers.size(); ++index) {
      if (class_of(layers[index]) == "InputLayer") continue;
      Json given = Json::array();
      for (size_t at = 0; at < results.size(); ++at) given.push_back({{"tensor", at}});
      results = run_layer(layers[index], places[index],
                          {Json::array({given.size() == 1 ? given[0] : given}), Json::object(), results,
                           arguments.is_inference});
    }
    return results;
  }

 private:
  // By a layer's name and the number of its call.
  using Made = std::map<std::pair<std::string, size_t>, Results>;

  // False if it needs a result that is yet to be made.
  static bool take_tensors(Json& tree, const Made& made, Results& tensors) {
    if (!tree.is_structured()) return true;
    if (!tree.contains("class_name") || tree["class_name"] != "__keras_tensor__")
      return std::ranges::all_of(tree, [&](Json& item) { return take_tensors(item, made, tensors); });
    const Json& source = tree.at("config").at("keras_history");
    const auto found = made.find({source.at(0), source.at(1)});
    if (found == made.end()) return false;
    tensors.push_back(found->second.at(source.at(2)));
    tree = {{"tensor", tensors.size() - 1}};
    return true;
  }

  std::optional<Arguments> arguments_of(const Json& call, const Made& made, bool is_inference) const {
    Arguments arguments{call.at("args"), call.at("kwargs"), {}, is_inference};
    if (!take_tensors(arguments.positional, made, arguments.tensors) ||
        !take_tensors(arguments.named, made, arguments.tensors))
      return std::nullopt;
    // Earlier versions saved it whether or not it was given, and put the model's own in its place.
    const Json training = translation_.is_before_3_16 ? Json() : arguments.named.value("training", Json());
    if (training == false) arguments.is_inference = true;
    if (training != true) arguments.named.erase("training");
    return arguments;
  }

  Results run_functional(const Json& config, const std::vector<Place>& places, const Arguments& given) {
    Made made;
    const std::vector<Json> inputs = references_in(config.at("input_layers"));
    require_fit(inputs.size() == given.tensors.size(), "it is given another number of tensors than it takes");
    for (size_t index = 0; index < inputs.size(); ++index)
      made[{inputs[index].at(0), 0}] = {given.tensors[index]};
    // A layer that is called twice may wait for a later one.
    const Json& layers = config.at("layers");
    std::vector<size_t> done(layers.size());
    bool has_advanced = true;
    for (int pass = 0; pass < kMostPasses && std::exchange(has_advanced, false); ++pass) {
      for (size_t index = 0; index < layers.size(); ++index) {
        const Json& layer = layers[index];
        for (size_t& call = done[index]; call < layer.at("inbound_nodes").size();
             ++call, has_advanced = true) {
          const std::optional<Arguments> arguments =
              arguments_of(layer["inbound_nodes"][call], made, given.is_inference);
          if (!arguments) break;
          made[{layer.at("name"), call}] = run_layer(layer, places[index], *arguments);
        }
      }
    }
    // Keras builds every layer when it loads a file, so none may go unchecked.
    for (size_t index = 0; index < layers.size(); ++index)
      require_fit(done[index] > 0 || class_of(layers[index]) == "InputLayer",
                  "it never calls its layer " + in_quotes(places[index].name));
    Results results;
    for (const Json& output : references_in(config.at("output_layers"))) {
      // Here alone, Keras counts a functional model's calls from 1.
      const bool counts_from_one = std::ranges::any_of(layers, [&](const Json& layer) {
        return layer.at("name") == output.at(0) && class_of(layer) == "Functional";
      });
      results.push_back(
          made.at({output.at(0), output.at(1).get<size_t>() - (counts_from_one ? 1 : 0)}).at(output.at(2)));
    }
    return results;
  }

  Results translate(const Json& entry, const Place& place, const Arguments& arguments) {
    const std::string kind = class_of(entry);
    Layer layer(translation_, entry.at("config"), place.name, place.path, arguments);
    if (kind == "Sequential" || kind == "Functional") {
      require_fit(!arguments.named.contains("training"),
                  "it is called with training=True, even in evaluation");
      return run_model(entry, {place.name + "/", place.path + "/"},
                       {.tensors = layer.inputs(), .is_inference = arguments.is_inference});
    }
    const Translator& translator = translator_of(kind);
    if (translator.masks == Masks::Refuses &&
        std::ranges::any_of(arguments.tensors, [](const Tensor& tensor) { return tensor.mask.has_value(); }))
      throw unhonoured(
          "it is given a mask, which Covey follows only through recurrent layers and GlobalAveragePooling1D",
          "set mask_zero=False");
    translation_.graph.set_layer(printable(place.name));
    const int earlier_uses = translation_.weights.uses();
    Results results = translator.translate(layer);
    if (translation_.weights.uses() == earlier_uses && kind != "ops.Log" &&
        std::ranges::any_of(arguments.tensors, &Tensor::holds_probabilities))
      results.at(0).holds_probabilities = true;
    if (translator.masks != Masks::Reads)
      results.at(0).mask = translator.masks == Masks::Passes ? arguments.tensors.at(0).mask : std::nullopt;
    layer.require_all_read();
    return results;
  }

  Results run_layer(const Json& entry, const Place& place, const Arguments& arguments) {
    const auto placed = [&](std::string_view problem, const std::string& hint) {
      if (problem.starts_with("model: ")) problem.remove_prefix(std::string_view("model: ").size());
      return Placed(kExitBadInput,
                    fmt::format("the layer {} ({}): {}", in_quotes(place.name),
                                printable(entry.at("class_name").get<std::string>().substr(0, 100)), problem),
                    hint);
    };
    try {
      if (++calls_ > kMostCalls || translation_.graph.value_count() > kMostValues)
        throw bad_input(
            fmt::format("the model has more than {} layers, or {} tensors", kMostCalls, kMostValues),
            "use a smaller one");
      return translate(entry, place, arguments);
    } catch (const Placed&) {
      throw;
    } catch (const Error& error) {
      if (error.exit_status() != kExitBadInput) throw;
      throw placed(error.what(), error.hint());
    } catch (const Json::exception& error) {
      throw placed("a setting has a form that is not supported: " + printable(error.what()),
                   unhonoured("").hint());
    }
  }

  Translation& translation_;
  int calls_ = 0;
};

void require_known_model(const Json& model) {
  if (class_of(model) == "Sequential" || class_of(model) == "Functional") return;
  throw unhonoured(fmt::format("it is the subclass {}, and the file does not hold its code",
                               in_quotes(model.at("class_name").get<std::string>())),
                   "build it as a Sequential or functional model");
}

}  // namespace

std::vector<Json> input_layers(const Json& model) {
  require_known_model(model);
  const Json& layers = layers_of(model);
  std::vector<Json> found;
  if (class_of(model) == "Sequential") {
    if (class_of(layers.at(0)) == "InputLayer") found.push_back(layers[0].at("config"));
    return found;
  }
  for (const Json& input : references_in(model.at("config").at("input_layers"))) {
    for (const Json& layer : layers) {
      if (layer.at("name") == input.at(0) && std::ranges::count(found, layer.at("config")) == 0)
        found.push_back(layer.at("config"));
    }
  }
  return found;
}

Results walk_model(Translation& translation, const Json& model, const Results& inputs) {
  return Walker(translation).run_model(model, {}, {.tensors = inputs});
}

}  // namespace covey::keras
