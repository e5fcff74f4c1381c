// Predictions as a table, and as arrays.
#include <algorithm>

#include "app/predict.h"
#include "base/error.h"
#include "base/utf8.h"
#include "record/csv.h"
#include "tensor/npy.h"
#include "tensor/zip.h"

namespace covey {
namespace {

using FormKind = OutputForm::Kind;

// Calls take(probabilities, predictions) for each row of outputs.
template <class Take>
void for_each_prediction(const Predicted& predicted, Take take) {
  const OutputForm& form = predicted.form;
  std::vector<double> chances(form.width);
  std::vector<double> chosen(form.labels_in_row());
  for (size_t first = 0; first < predicted.outputs.size(); first += form.width) {
    form.to_chances(std::span(predicted.outputs).subspan(first, form.width), chances);
    for (size_t at = 0; at < chosen.size(); ++at) {
      chosen[at] = form.kind == FormKind::Classes
                       ? static_cast<double>(std::ranges::max_element(chances) - chances.begin())
                   : form.kind == FormKind::Binary ? static_cast<double>(chances[at] > 0.5)
                                                   : chances[at];
    }
    take(chances, chosen);
  }
}

std::vector<std::string> heading_of(const Predicted& predicted) {
  const OutputForm& form = predicted.form;
  const auto of_output = [&](const std::string& word, int at) {
    return csv_text(
        form.labels_in_row() == 1
            ? word
            : word + "_" + (predicted.label_names.empty() ? std::to_string(at) : predicted.label_names[at]));
  };
  std::vector<std::string> heading{"example"};
  if (predicted.locate) heading.emplace_back("source");
  for (int at = 0; at < form.labels_in_row(); ++at) heading.push_back(of_output("prediction", at));
  for (int at = 0; at < form.width && form.kind != FormKind::Numbers; ++at)
    heading.push_back(form.kind == FormKind::Classes ? csv_text("probability_" + predicted.class_names[at])
                                                     : of_output("probability", at));
  return heading;
}

std::string texts_npy(const std::vector<std::string>& texts) {
  size_t longest = 1;
  for (const std::string& text : texts) longest = std::max(longest, text.size());
  std::u32string codes(texts.size() * longest, 0);
  for (size_t index = 0; index < texts.size(); ++index) {
    std::string_view left = texts[index];
    for (size_t at = index * longest; !left.empty(); ++at) {
      const Character next = first_character(left).value_or(Character{0xfffd, 1});
      codes[at] = next.code;
      left.remove_prefix(next.bytes);
    }
  }
  return encode_npy(fmt::format("<U{}", longest), {std::ssize(texts)}, std::as_bytes(std::span(codes)));
}

template <class T>
std::string npy_as_in_file(const ScanLayout& scan, const std::vector<T>& values, const char* type,
                           int64_t axes) {
  const auto own_axis = [&](size_t axis) { return std::abs(scan.file_axes[axis]) - 1; };
  const Voxel sides{scan.own_sides[own_axis(0)], scan.own_sides[own_axis(1)], scan.own_sides[own_axis(2)]};
  std::vector<T> turned;
  turned.reserve(values.size());
  for_each_voxel(sides, [&](const Voxel& at) {
    Voxel own{};
    for (size_t axis = 0; axis < at.size(); ++axis)
      own[own_axis(axis)] = scan.file_axes[axis] > 0 ? at[axis] : sides[axis] - 1 - at[axis];
    turned.push_back(values[place_in(scan.own_sides, own)]);
  });
  return encode_npy(type, {sides.end() - axes, sides.end()}, std::as_bytes(std::span(turned)));
}

// An array for each scan, of its own size.
template <class T>
std::map<std::string, std::string> joined_tiles(const Predicted& predicted, const std::vector<T>& values,
                                                const char* type) {
  const Scans& scans = predicted.scans;
  std::map<std::string, std::string> files;
  const T* next = values.data();
  for (int index = 0; index < std::ssize(scans.all); ++index) {
    const Voxel& sides = scans.all[index].own_sides;
    std::vector<T> whole(volume_of(sides));
    for (const ScanTile& tile : scans.tiles(index)) {
      for_each_voxel(scans.patch, [&](const Voxel& at) {
        const T value = *next++;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          if (at[axis] < tile.overlap[axis] || tile.corner[axis] + at[axis] >= sides[axis]) return;
        }
        whole[place_in(sides, at, tile.corner)] = value;
      });
    }
    std::string name = scans.all[index].name;
    if (files.contains(name + ".npy")) name += fmt::format("-{}", index);
    files[name + ".npy"] = npy_as_in_file(scans.all[index], whole, type, std::ssize(predicted.shape));
  }
  return files;
}

}  // namespace

std::string predictions_csv(const Predicted& predicted) {
  const OutputForm& form = predicted.form;
  if (std::ssize(predicted.outputs) != predicted.examples * form.width)
    throw bad_input("the model predicts each position of an example, which a table cannot hold",
                    "add --out FILE.npz");
  std::string text = csv_row(heading_of(predicted));
  int64_t example = 0;
  for_each_prediction(predicted, [&](const std::vector<double>& chances, const std::vector<double>& chosen) {
    std::vector<std::string> cells{std::to_string(example)};
    if (predicted.locate) cells.push_back(csv_text(predicted.locate(example)));
    for (const double each : chosen)
      cells.push_back(form.kind == FormKind::Numbers
                          ? fmt::format("{}", static_cast<float>(each))
                          : csv_text(predicted.class_names[static_cast<size_t>(each)]));
    for (size_t at = 0; at < chances.size() && form.kind != FormKind::Numbers; ++at)
      cells.push_back(fmt::format("{}", static_cast<float>(chances[at])));
    text += csv_row(cells);
    ++example;
  });
  return text;
}

std::string predictions_npz(const Predicted& predicted) {
  std::vector<float> probabilities;
  std::vector<int64_t> classes;
  const bool are_numbers = predicted.form.kind == FormKind::Numbers;
  for_each_prediction(predicted, [&](const std::vector<double>& chances, const std::vector<double>& chosen) {
    for (const double each : chances) probabilities.push_back(static_cast<float>(each));
    for (size_t at = 0; at < chosen.size() && !are_numbers; ++at)
      classes.push_back(static_cast<int64_t>(chosen[at]));
  });
  Shape shape = predicted.shape;
  if (shape == Shape{1}) shape.clear();
  shape.insert(shape.begin(), predicted.examples);
  std::map<std::string, std::string> files;
  files["predictions.npy"] = are_numbers ? encode_npy("<f4", shape, std::as_bytes(std::span(probabilities)))
                                         : encode_npy("<i8", shape, std::as_bytes(std::span(classes)));
  if (predicted.form.kind == FormKind::Classes) shape.push_back(predicted.form.width);
  if (!are_numbers) {
    files["probabilities.npy"] = encode_npy("<f4", shape, std::as_bytes(std::span(probabilities)));
    files["classes.npy"] = texts_npy(predicted.class_names);
  }
  if (!predicted.scans.all.empty() && element_count(predicted.shape) == volume_of(predicted.scans.patch))
    files = are_numbers
                ? joined_tiles(predicted, probabilities, "<f4")
                : joined_tiles(predicted, std::vector<int16_t>(classes.begin(), classes.end()), "<i2");
  std::vector<ZipMember> members;
  members.reserve(files.size());
  for (const auto& [name, bytes] : files) members.push_back({name, std::as_bytes(std::span(bytes))});
  return encode_zip(members);
}

}  // namespace covey
