#include "data/formats/array_names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/dataset.h"

namespace covey {
namespace {

// x_train, Xtrain and train-x are all x of the split train.
struct ArrayName {
  std::string whole;
  std::string content;
  std::string split;

  explicit ArrayName(const std::string& name) : whole(name), content(array_key(name)) {
    for (const auto& [word, meaning] : {std::pair<std::string_view, const char*>("training", "train"),
                                        {"train", "train"},
                                        {"testing", "test"},
                                        {"test", "test"},
                                        {"validation", "val"},
                                        {"valid", "val"},
                                        {"val", "val"}}) {
      if (!content.starts_with(word) && !content.ends_with(word)) continue;
      content.erase(content.starts_with(word) ? 0 : content.size() - word.size(), word.size());
      split = meaning;
      break;
    }
  }
};

// The first of the `contents` is the documented name, and wins over the others.
std::string choose_array(const Path& archive, const std::vector<std::string>& names, const std::string& split,
                         std::initializer_list<std::string_view> contents) {
  std::vector<std::string> found;
  for (const std::string& whole : names) {
    const ArrayName name(whole);
    if (name.split != split || std::ranges::count(contents, name.content) == 0) continue;
    if (whole == *contents.begin()) return whole;
    found.push_back(whole);
  }
  if (found.size() <= 1) return found.empty() ? "" : found[0];
  throw bad_input(
      fmt::format("{} has several arrays that could be '{}': {}", archive.string(), *contents.begin(),
                  first_few(found)),
      fmt::format("name the right one when saving: numpy.savez(path, {}=...)", *contents.begin()));
}

// That which the job names for this split, or else for the training data.
std::string chosen_array(const Path& archive, const std::vector<std::string>& names, const std::string& split,
                         const std::string& wanted, bool is_required) {
  const std::string content = ArrayName(wanted).content;
  std::string found = choose_array(archive, names, split, {content});
  if (found.empty() && std::ranges::count(names, wanted) > 0 && is_required) found = wanted;
  if (!found.empty() || !is_required) return found;
  throw bad_input(
      fmt::format("{} has no array {}; it holds: {}", archive.string(), in_quotes(wanted), first_few(names)),
      "name one of those");
}

}  // namespace

ArrayNames::ArrayNames(const Path& archive, const std::vector<std::string>& names,
                       const SplitSource& source) {
  const std::string& role = source.role;
  const std::initializer_list<std::string_view> inputs{"x",        "images", "image", "imgs",
                                                       "features", "inputs", "data"};
  std::string own = role;
  if (role == "test" && choose_array(archive, names, own, inputs).empty()) own = "val";
  if (choose_array(archive, names, own, inputs).empty()) own = "";
  x = choose_array(archive, names, own, inputs);
  if (x.empty()) x = choose_array(archive, names, own, {"inputids", "pixelvalues"});
  if (x.empty()) x = choose_array(archive, names, own, {"img", "pixels"});
  y = choose_array(archive, names, own, {"y", "labels", "label", "targets", "target"});
  client = choose_array(archive, names, own, {"client", "clientid", "clientids"});
  if (client.empty() && role == "train" && std::ranges::count(names, "client") > 0) client = "client";
  if (source.labels.size() > 1)
    throw bad_input(archive.string() + " holds arrays, and `label` lists several", "name one array");
  const Fields earlier =
      source.training != nullptr && holds_arrays(*source.training) ? source.training->fields : Fields();
  if (!source.labels.empty() || !earlier.labels.empty()) {
    y = chosen_array(archive, names, own, source.labels.empty() ? earlier.labels[0].name : source.labels[0],
                     !source.ignores_labels);
    is_y_chosen = !y.empty();
  }
  if (!source.client.empty() || earlier.client) {
    client = chosen_array(archive, names, own,
                          earlier.client && source.client.empty() ? earlier.client->name : source.client,
                          !source.client.empty());
    is_client_chosen = !client.empty();
  }
  if (names.empty()) {
    throw bad_input(fmt::format("{} is a zip archive with no NumPy arrays", archive.string()),
                    "unpack it, and name its file or folder");
  }
  for (const std::string& whole : names) {
    const ArrayName name(whole);
    if (whole == y || whole == client || (!own.empty() && !name.split.empty() && name.split != own)) continue;
    const std::string key = own.empty() ? array_key(whole) : name.content;
    // A model may name all its inputs. The first then stands for x.
    if (x.empty() && source.takes_named_arrays && name.split.empty()) x = whole;
    if (whole == x) x_key = key;
    if (whole != x) by_key[key] = whole;
  }
  if (x.empty() || (y.empty() && !source.has_own_loss && !source.ignores_labels)) {
    throw bad_input(
        fmt::format("{} has no array of {} for data.{}; it holds: {}", archive.string(),
                    x.empty() ? "inputs" : "labels", role, first_few(names)),
        "name the arrays x and y, as in numpy.savez(path, x=..., y=...); or set `label` beside `path`");
  }
  std::ranges::copy_if(names, std::back_inserter(unused), [&](const std::string& name) {
    const std::string split = ArrayName(name).split;
    return name != x && name != y && name != client && (split == own || split.empty());
  });
}

}  // namespace covey
