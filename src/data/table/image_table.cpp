#include "data/table/image_table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/table/fields.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

bool names_image(const std::string& cell) {
  return has_image_name(cell);
}

// So that most tables are opened only once.
bool may_name_images(const TableText& table) {
  const std::string start = lower_case(table.text.substr(0, 1 << 16));
  return std::ranges::any_of(std::array{".png", ".jp", ".jfif", ".tif", ".webp", ".bmp", ".nii"},
                             [&](const char* ending) { return start.find(ending) != std::string::npos; });
}

// With no numbers in it, only a file's name shows that the first row is data.
OpenTable open_image_table(const TableText& table, SplitSource source) {
  if (source.header) return open_table(table, source);
  source.header = true;
  OpenTable open = open_table(table, source);
  source.header = false;
  return std::ranges::any_of(open.names, names_image) ? open_table(table, source) : open;
}

// Those that name an image in the first row.
std::vector<Field> columns_of_images(const OpenTable& open, const SplitSource& source) {
  TableRow row;
  TableRows(open.rows).next(row);
  std::vector<Field> found;
  for (int index = 0; index < std::min<int64_t>(open.form.width, std::ssize(row.cells)); ++index) {
    const auto is_it = [&](const std::string& name) {
      return folded(name) == folded(open.names[index]) || name == std::to_string(index + 1);
    };
    if (names_image(row.cells[index]) && std::ranges::none_of(source.ignore, is_it) &&
        std::ranges::none_of(source.usual_ignored, is_it))
      found.push_back({open.names[index], index});
  }
  return found;
}

bool is_mask_name(const Field& field) {
  const std::string name = lower_case(field.name);
  return std::ranges::any_of(std::array{"mask", "seg", "label", "annot"},
                             [&](const char* word) { return name.find(word) != std::string::npos; });
}

// Tables are often written on Windows, or with no extensions.
Path find_image(const Path& folder, std::string written, const std::string& place) {
  std::ranges::replace(written, '\\', '/');
  for (const char* ending : {"", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".nii.gz", ".nii"}) {
    Path path = absolute_path(written + ending, folder);
    if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) return path;
  }
  throw bad_input(
      fmt::format("{}: there is no file {} in {}", place, in_quotes(written), printable(folder.string())),
      "correct that row, or say where the images are with `folder`, beside `path`");
}

}  // namespace

bool lists_images(const TableText& table, const SplitSource& source) {
  if (!source.images.empty() || !source.mask.empty() || !source.image_folder.empty()) return true;
  if (source.training != nullptr) {
    if (source.training->table) return false;
    if (!source.training->listed_files.empty()) return true;
  }
  return source.features.empty() && may_name_images(table) &&
         !columns_of_images(open_image_table(table, source), source).empty();
}

ImageTables::ImageTables(const SplitSource& source)
    : source_(source), list_{printable(source.paths[0].string()), {}}, clients_(list_.origin) {}

void ImageTables::choose_columns(const OpenTable& open, const std::string& file) {
  // A later table, or the test data, has the columns of the first.
  const Reading earlier = !places_.empty() ? reading_
                          : source_.training != nullptr && !source_.training->listed_files.empty()
                              ? *source_.training
                              : Reading();
  const auto stated = [&](const Words& names, const std::vector<Field>& before) {
    std::vector<Field> fields;
    for (const std::string& name : names) fields.push_back(stated_column(open, file, name));
    for (const Field& field : names.empty() ? before : std::vector<Field>())
      fields.push_back(stated_column(open, file, field.name));
    return fields;
  };
  std::vector<Field> files = columns_of_images(open, source_);
  Fields& fields = reading_.fields;
  fields.labels = source_.ignores_labels ? std::vector<Field>()
                                         : stated(source_.mask.empty() ? source_.labels : Words{source_.mask},
                                                  earlier.fields.labels);
  if (const auto mask = std::ranges::find_if(files, is_mask_name);
      fields.labels.empty() && mask != files.end())
    fields.labels = {*mask};
  const bool names_masks = fields.labels.size() == 1 && std::erase_if(files, [&](const Field& field) {
                                                          return field.index == fields.labels[0].index;
                                                        }) > 0;
  reading_.has_masks = !source_.ignores_labels && (names_masks || earlier.has_masks || !source_.mask.empty());
  fields.features = stated(source_.images, earlier.fields.features);
  if (fields.features.empty() && files.size() != 1) {
    throw bad_input(
        fmt::format("{} has {} that name images; its columns are {}", file,
                    format_count(std::ssize(files), "column"), first_few(open.names)),
        "beside `path`, name the column under `image`, or list one for each channel, and name any `mask`");
  }
  if (fields.features.empty()) fields.features = files;
  const std::string client = !source_.client.empty() ? source_.client
                             : earlier.fields.client ? earlier.fields.client->name
                                                     : source_.usual_client;
  fields.client =
      source_.client.empty() ? column_named(open, file, client) : stated_column(open, file, client);
  if (source_.ignores_labels) return fields.labels.clear();
  for (const char* name : {"label", "target", "class"}) {
    if (const std::optional<Field> field = column_named(open, file, name); field && fields.labels.empty())
      fields.labels = {*field};
  }
  if (fields.labels.empty() && open.form.width == 2)
    fields.labels = {stated_column(open, file, fields.features[0].index == 0 ? "2" : "1")};
  if (!fields.labels.empty()) return;
  throw bad_input(fmt::format("{} has no column that is plainly the label; its columns are {}", file,
                              first_few(open.names)),
                  "name one under `label` or `mask`, beside `path`");
}

void ImageTables::read(const TableText& table, const Path& folder, const std::string& client) {
  OpenTable open = open_image_table(table, source_);
  choose_columns(open, table.name);
  const Fields& fields = reading_.fields;
  const auto is_client = [&](const Field& field) {
    return fields.client && fields.client->index == field.index;
  };
  for (TableRow row; open.rows.next(row);) {
    const std::string& place = places_.emplace_back(fmt::format("{}:{}", table.name, row.line));
    const auto cell = [&](const Field& field) -> const std::string& {
      const bool is_there = field.index < std::ssize(row.cells) && !row.cells[field.index].empty();
      if (is_there && (is_client(field) || !is_missing(row.cells[field.index])))
        return row.cells[field.index];
      throw bad_input(fmt::format("{}: column {} has no value", place, in_quotes(field.name)),
                      "fill it in, or remove such rows");
    };
    const auto file = [&](const Field& field) {
      Path path =
          find_image(source_.image_folder.empty() ? folder : source_.image_folder, cell(field), place);
      reading_.listed_files.push_back(path);
      return path;
    };
    std::ranges::transform(fields.features, std::back_inserter(list_.images.emplace_back()), file);
    for (const Field& field : fields.labels)
      reading_.has_masks ? list_.masks.push_back(file(field)) : labels_.push_back(cell(field));
    if (fields.client || !client.empty()) clients_.add(fields.client ? cell(*fields.client) : client);
  }
}

Column ImageTables::labels() const {
  const int64_t count = std::ssize(places_);
  if (labels_.empty()) return {{list_.origin, kUint8, {count}, LargeBytes(count)}};
  Column numbers{{list_.origin, kFloat64, {count, std::ssize(labels_) / count}, {}}};
  Names names(list_.origin);
  const bool is_one = numbers.shape[1] == 1;
  const bool are_numbers =
      !is_one || (number_in(labels_[0], {}) && std::ranges::count(source_.class_names, labels_[0]) == 0);
  for (int64_t at = 0; at < std::ssize(labels_); ++at) {
    const std::optional<double> number =
        value_in(labels_[at], {source_.decimal != 0 ? source_.decimal : '.'});
    if (are_numbers && !number) {
      throw bad_input(fmt::format("{}: the label {} is no number, unlike others",
                                  places_[at / numbers.shape[1]], in_quotes(labels_[at])),
                      "correct it, or list every class, in order, under data.classes");
    }
    are_numbers ? append(numbers, number.value()) : names.add(labels_[at]);
  }
  return are_numbers ? numbers : names.as_text();
}

Split ImageTables::finish() && {
  if (places_.empty())
    throw bad_input(list_.origin + " has no rows of data", "check that this is the file you meant");
  Split split;
  split.y = labels();
  split.reading = std::move(reading_);
  clients_.merge_spellings();
  if (clients_.size() > 0) split.client = clients_.as_ids();
  read_images(list_, source_, split);
  return split;
}

}  // namespace covey
