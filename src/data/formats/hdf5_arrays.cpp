// HDF5 files of plain arrays, and those of TensorFlow Federated, which have examples/CLIENT/FEATURE.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/array_set.h"
#include "data/gather.h"
#include "data/text/texts.h"
#include "tensor/hdf5_file.h"

namespace covey {
namespace {

// One list of arrays, whichever way the file holds them.
class Hdf5Arrays {
 public:
  explicit Hdf5Arrays(const Path& path) : origin_(printable(path.string())), file_(path) {
    const Hdf5File::Members top = file_.members("/");
    if (std::ranges::count(top.groups, "examples") > 0) clients_ = file_.members("examples").groups;
    if (!clients_.empty()) {
      names = file_.members("examples/" + clients_[0]).arrays;
      if (std::ranges::count(names, "client") == 0 && !names.empty()) names.emplace_back("client");
      return;
    }
    for (const std::string& name : top.arrays) paths_[names.emplace_back(name)] = name;
    for (const std::string& group : top.groups) {
      for (const std::string& name : file_.members(group).arrays)
        paths_[names.emplace_back(fmt::format("{}_{}", group, name))] = fmt::format("{}/{}", group, name);
    }
    if (names.empty())
      throw bad_input(origin_ + " has no arrays, at its top or one group down", "save x and y there");
  }

  bool is_by_client() const { return !clients_.empty(); }

  Array read(const std::string& name) const {
    if (is_by_client() && name == "client") return owners();
    if (!file_.holds_text(paths_of(name)[0])) {
      Array array;
      for (const std::string& path : paths_of(name)) file_.append_numbers(path, array);
      return array;
    }
    Names all(fmt::format("{} (array {})", origin_, in_quotes(name)));
    for (const std::string& text : texts(name)) all.add(text);
    return all.as_text();
  }

  // Numbers are written out.
  std::vector<std::string> texts(const std::string& name) const {
    if (is_by_client() && name == "client") return texts_of(owners());
    std::vector<std::string> all;
    for (const std::string& path : paths_of(name)) {
      Array numbers;
      if (file_.holds_text(path)) {
        std::ranges::move(file_.texts(path), std::back_inserter(all));
        continue;
      }
      file_.append_numbers(path, numbers);
      for (const double number : numbers.as<double>()) all.push_back(fmt::format("{}", number));
    }
    return all;
  }

  std::vector<std::string> names;

 private:
  static std::string path_of(const std::string& client, const std::string& name) {
    return fmt::format("examples/{}/{}", client, name);
  }

  std::vector<std::string> paths_of(const std::string& name) const {
    if (!is_by_client()) return {paths_.at(name)};
    std::vector<std::string> paths(clients_.size());
    std::ranges::transform(clients_, paths.begin(),
                           [&](const std::string& client) { return path_of(client, name); });
    return paths;
  }

  Array owners() const {
    Names owners(origin_);
    for (const std::string& client : clients_) owners.add(client, file_.length(path_of(client, names[0])));
    return owners.as_text();
  }

  std::string origin_;
  Hdf5File file_;
  std::vector<std::string> clients_;
  std::map<std::string, std::string> paths_;
};

}  // namespace

Split read_hdf5(const FileSet& files, const SplitSource& source) {
  const Hdf5Arrays arrays(files.paths[0]);
  return read_array_set(
      {files.paths[0], arrays.names, [&](const std::string& name) { return arrays.read(name); }}, source);
}

Texts read_hdf5_texts(const FileSet& files, const SplitSource& source) {
  using Words = std::vector<std::string>;
  const Hdf5Arrays arrays(files.paths[0]);
  const auto first_of = [&](const Words& wanted) {
    const auto found = std::ranges::find_first_of(wanted, arrays.names);
    if (found != wanted.end()) return *found;
    throw bad_input(fmt::format("{} has no array named {}; it holds: {}", printable(files.paths[0].string()),
                                printable(join(wanted, " or ")), first_few(arrays.names)),
                    "name the text under data.features, and any `label` or `client` beside `path`");
  };
  Texts texts;
  const std::string input =
      first_of(source.features.empty() ? Words{"snippets", "tokens", "text"} : source.features);
  texts.inputs = arrays.texts(input);
  texts.has_words_apart = input == "tokens";
  texts.reading.fields.features = {{input}};
  const bool follows =
      source.labels.empty() && source.training != nullptr && !source.training->fields.labels.empty();
  if (follows || !source.labels.empty()) {
    const std::string label =
        first_of(follows ? Words{source.training->fields.labels[0].name} : source.labels);
    texts.labels = arrays.texts(label);
    texts.reading.fields.labels = {{label}};
  }
  if (!source.client.empty() || std::ranges::count(arrays.names, "client") > 0)
    texts.clients = arrays.texts(first_of({source.client.empty() ? "client" : source.client}));
  for (const Words* list : {&texts.labels, &texts.clients}) {
    if (list->empty() || list->size() == texts.inputs.size()) continue;
    throw bad_input(fmt::format("{} has {} texts, and {} labels or clients",
                                printable(files.paths[0].string()), texts.inputs.size(), list->size()),
                    "give each text one");
  }
  return texts;
}

}  // namespace covey
