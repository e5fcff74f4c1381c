#include "data/recognise.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "data/folders.h"
#include "data/formats/masked_folders.h"
#include "data/formats/sqlite_file.h"
#include "data/idx.h"
#include "data/table/form.h"
#include "tensor/npy.h"

namespace covey {
namespace {

const Format kNpz{"npz", read_npz, false, {"label", "client"}};
const Format kHdf5{"hdf5", read_hdf5, false, {"label", "client"}, read_hdf5_texts};
const Format kConvertedArrays{"converted arrays", read_converted_arrays, false, {"label", "client"}};
const Format kMaskedFolders{"images with masks", read_masked_folders};
const Format kImageFiles{"images", read_image_files, true};
const Format kTff{"tff", read_tff, false, {"split", "label"}, read_tff_texts};
const Format kLeaf{"leaf", read_leaf, true, {}, read_leaf_texts};
const Format kCifar{"cifar", read_cifar, true, {"label"}};
const Format kImages{"images", read_image_folder};
const Format kTable{"table",
                    read_tables,
                    true,
                    {"label", "client", "ignore", "header", "delimiter", "decimal", "dates", "sheet", "image",
                     "mask", "folder"},
                    read_file_texts};

constexpr const char* kCifarHint =
    "download CIFAR's binary version (cifar-10-binary.tar.gz or cifar-100-binary.tar.gz), and unpack it";

Error not_read(const Path& path, std::string_view what, const char* hint) {
  return bad_input(fmt::format("{} {}", printable(path.string()), what), hint);
}

bool is_python_cifar(const Path& path) {
  const std::string name = path.filename();
  return !path.has_extension() &&
         (name.starts_with("data_batch_") || name == "test_batch" || name == "train" || name == "test");
}

// Files that people are likely to have, and that need converting first.
void refuse_other_formats(const Path& path, std::string_view start) {
  if (start.starts_with(kNpyMagic) || (start.size() >= 4 && is_idx(start))) {
    throw not_read(path, "holds a single array, and a split needs inputs and labels",
                   "name a file for each, as in train: {x: images.npy, y: labels.npy}");
  }
  if (start.starts_with("\x89PNG") || start.starts_with("\xff\xd8\xff") || is_nifti(path)) {
    throw not_read(path, "is a single image", "name the folder that holds a folder for each class");
  }
  if (start.starts_with('<')) {
    throw not_read(path, "is a web page or XML, not data", "download the data itself, or export it as CSV");
  }
}

const Format* format_of_file(const Path& path) {
  const std::string extension = extension_of(path);
  const bool is_gzipped = start_of_file(path, 3) == "\x1f\x8b\x08";
  const std::string start = is_gzipped ? open_file(path)->read_start(32) : start_of_file(path, 32);
  if (is_gzipped && (start.starts_with("PK") || start.starts_with(kSqliteMagic) ||
                     has_extension(path, {".tar", ".tgz", ".json", ".bin", ".h5", ".hdf5"}))) {
    throw not_read(path, "is a gzipped archive, or holds something other than a table",
                   "unpack it with tar xf or gunzip");
  }
  if (is_workbook(path) || is_parquet(path)) return &kTable;
  if (has_extension(path, {".xls", ".xlsb", ".ods"}))
    throw not_read(path, "is a kind of workbook that Covey does not read", "save it as .xlsx or CSV");
  if (extension == ".py")
    throw not_read(path, "is a Python file, with no function named", "write FILE.py:FUNCTION");
  if (start.starts_with("\x89HDF") && !is_gzipped) return &kHdf5;
  refuse_pickle(path, start);
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return &kNpz;
  if (start.starts_with(kSqliteMagic) || is_xz_or_lzma(start)) return &kTff;
  // A batch has no header, and may start with any bytes.
  if (extension == ".bin") return &kCifar;
  if (extension == ".json" || start.starts_with('{')) return &kLeaf;
  refuse_other_formats(path, start);
  return &kTable;
}

// The files of a folder that hold the data. None, if it is all in further folders.
std::vector<Path> data_files(const Listing& listing, const std::string& role) {
  const auto named = [&](auto accepts) {
    std::vector<Path> files;
    std::ranges::copy_if(listing.files, std::back_inserter(files), accepts);
    return files;
  };
  // An image folder often has a list of labels or a description beside its classes.
  if (std::ranges::any_of(listing.folders, holds_images)) return {};
  for (const Path& file : named(is_python_cifar)) refuse_pickle(file, start_of_file(file, 1));
  std::vector<Path> batches = named([&](const Path& file) {
    return extension_of(file) == ".bin" && file.filename().string().starts_with("test") == (role == "test");
  });
  if (!batches.empty()) return batches;
  batches = named([](const Path& file) { return extension_of(file) == ".bin"; });
  for (const Path& batch : batches) {
    if (split_named_by(batch.parent_path().filename()) == role) continue;
    throw not_read(batch.parent_path(), fmt::format("has CIFAR batches, but none for data.{}", role),
                   "unpack the whole archive, or name the files");
  }
  if (!batches.empty()) return batches;
  for (const auto& extensions : std::initializer_list<std::initializer_list<std::string_view>>{
           {".csv", ".tsv", ".xlsx", ".xlsm", ".parquet"}, {".json"}, {".data", ".dat"}, {".txt", ".tab"}}) {
    const auto is_chosen = [&](const Path& file) {
      return has_extension(file, extensions) && !(extension_of(file) == ".txt" && is_note(file));
    };
    const auto first = std::ranges::find_if(listing.files, is_chosen);
    if (first == listing.files.end()) continue;
    // A codebook is a table too.
    const auto is_like_first = [&](const Path& file) {
      const int width = width_as_table(file);
      return width > 0 && width == width_as_table(*first);
    };
    return named([&](const Path& file) {
      return is_chosen(file) ||
             (extensions.size() > 1 && has_extension(file, {".data", ".dat", ".txt", ".tab"}) &&
              !is_note(file) && is_like_first(file));
    });
  }
  return {};
}

std::vector<Path> without(std::vector<Path> all, const std::vector<Path>& some) {
  const std::set<Path> taken(some.begin(), some.end());
  std::erase_if(all, [&](const Path& path) { return taken.contains(path); });
  return all;
}

// A client whose file is in another format must not go missing.
void account_for_the_rest(const Listing& listing, const std::vector<Path>& chosen) {
  if (extension_of(chosen[0]) == ".bin") return;
  std::vector<Path> rest = without(listing.files, chosen);
  std::vector<std::string> unread;
  for (const Path& file : rest) {
    if (has_extension(file, {".xls", ".ods", ".feather", ".sav", ".dta", ".sas7bdat", ".rds", ".mat", ".h5",
                             ".npz", ".pkl", ".bz2", ".xz", ".zst", ".jsonl", ".arff"})) {
      unread.push_back(file.filename());
    }
  }
  if (!unread.empty()) {
    throw not_read(
        chosen[0].parent_path(), "also holds data that Covey cannot read with the rest: " + first_few(unread),
        "save those as the others are saved; or to leave them out, name a pattern, as in FOLDER/*.csv");
  }
  std::ranges::copy(listing.folders, std::back_inserter(rest));
  warn_of_skipped(rest, "as only its own tables or LEAF files are read");
}

std::vector<Path> named_for(const std::string& split, const std::vector<Path>& entries) {
  std::vector<Path> found;
  std::ranges::copy_if(entries, std::back_inserter(found),
                       [&](const Path& entry) { return split_named_by(stem_of(entry)) == split; });
  return found;
}

// Of entries whose names tell training data from held-out data, those for this role. Else none. A name that
// is just the split's, such as `train`, decides. Longer ones count only if all are of that kind.
std::vector<Path> entries_for(const std::string& role, const std::vector<Path>& all) {
  std::vector<Path> entries = all;
  const auto is_other = [](const Path& entry) { return split_named_by(stem_of(entry)).empty(); };
  const auto is_longer = [&](const Path& entry) {
    return is_other(entry) ||
           lower_case(stem_of(entry)).find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos;
  };
  if (!std::ranges::all_of(entries, is_longer)) std::erase_if(entries, is_longer);
  if (std::ranges::any_of(entries, is_other)) return {};
  std::vector<Path> training = named_for("train", entries);
  std::vector<Path> held_out = named_for("test", entries);
  if (held_out.empty()) held_out = named_for("val", entries);
  if (training.empty() || held_out.empty()) return {};
  if (role == "train") {
    warn_of_skipped(without(without(all, training), held_out),
                    "as the names of others say which are for training");
  }
  return role == "train" ? training : held_out;
}

void warn_of_held_out_files(const std::vector<Path>& paths) {
  for (const char* split : {"test", "val"}) {
    const std::vector<Path> held_out = named_for(split, paths);
    if (held_out.empty() || held_out.size() == paths.size()) continue;
    log::warning(fmt::format("data.train takes in {}, whose name suggests held-out data",
                             printable(held_out[0].string())));
  }
}

// Hugging Face and Spark cut one set into such files.
bool are_shards(const std::vector<Path>& paths) {
  return std::ranges::all_of(paths, [&](const Path& path) {
    const std::string stem = stem_of(path);
    return is_parquet(path) && path.parent_path() == paths[0].parent_path() &&
           (stem.starts_with("part-0") || stem.find("-of-0") != std::string::npos);
  });
}

// A folder of Python's has either a table for each file, or one set of arrays.
const Format* take_converted(const Path& folder, const std::vector<Path>& originals, FileSet& files) {
  const bool has_arrays = std::filesystem::exists(folder / "names.txt");
  if (has_arrays && files.paths.size() > 1 &&
      (files.is_collection || originals.size() < files.paths.size())) {
    throw not_read(
        originals[0], "has lists or images in its cells, and such files cannot each be a client",
        "give them a column named client, and name them as shards, as in train-00000-of-00002.parquet");
  }
  for (size_t index = 0; index < originals.size(); ++index)
    files.converted[originals[index]] = has_arrays ? folder : folder / fmt::format("{}.csv", index);
  return has_arrays ? &kConvertedArrays : &kTable;
}

const Format* convert_tables(const SplitSource& source, FileSet& files) {
  std::vector<Path> typed = files.paths;
  std::erase_if(typed, [](const Path& path) { return !is_workbook(path) && !is_parquet(path); });
  if (!source.sheet.empty() && std::ranges::none_of(typed, is_workbook))
    throw not_read(files.paths[0], "is not a workbook, so it has no `sheet`", "remove that key");
  if (typed.empty()) return &kTable;
  if (are_shards(files.paths)) files.is_collection = false;
  ensure(source.converter != nullptr, "workbooks are read with a converter");
  return take_converted(source.converter->read_tables(typed, source.role, source.sheet), typed, files);
}

// One client saved twice would count twice.
void refuse_copies(const std::vector<Path>& paths) {
  std::map<Path, Path> seen;
  for (const Path& path : paths) {
    const auto [other, is_new] = seen.emplace(path.parent_path() / stem_of(path), path);
    if (is_new || extension_of(path) == extension_of(other->second)) continue;
    throw not_read(path, "may be a copy of " + printable(other->second.filename().string()),
                   "remove one of them, or name a pattern, as in FOLDER/*.csv");
  }
}

}  // namespace

bool names_function(const Path& path) {
  return path.filename().string().find(".py:") != std::string::npos;
}

void refuse_pickle(const Path& path, std::string_view start) {
  if (!start.starts_with('\x80')) return;
  throw not_read(
      path, "holds pickled Python objects, which can run code when loaded",
      is_python_cifar(path) ? kCifarHint : "load it in Python, and save plain arrays with numpy.save");
}

std::pair<const Format*, FileSet> recognise(const SplitSource& source) {
  FileSet files{{}, source.is_list};
  if (std::ranges::any_of(source.paths, names_function)) {
    if (source.is_list)
      throw not_read(source.paths[0], "is in a list, and a function must give the whole split",
                     "name one function, which may return a list of clients");
    ensure(source.converter != nullptr, "functions are called by a converter");
    files.paths = source.paths;
    const Format* format = take_converted(
        source.converter->call_function(source.paths[0], source.role, source.split), source.paths, files);
    return {format, std::move(files)};
  }
  for (const Path& path : source.paths) {
    files.is_collection = files.is_collection || is_pattern(path);
    std::ranges::copy(expand(path), std::back_inserter(files.paths));
  }
  if (files.paths.size() == 1 && is_folder(files.paths[0])) {
    const std::vector<Path> inner = entries_for(source.role, list_folder(files.paths[0]).folders);
    const Path folder = inner.size() == 1 ? inner[0] : files.paths[0];
    if (!find_folder_pairs(folder, source).empty()) return {&kMaskedFolders, {{folder}}};
    const Listing listing = list_folder(folder);
    files = {data_files(listing, source.role), true};
    if (files.paths.empty()) return {&kImages, {{folder}}};
    account_for_the_rest(listing, files.paths);
    refuse_copies(files.paths);
    if (const std::vector<Path> own = entries_for(source.role, files.paths); !own.empty()) {
      files = {own, own.size() > 1};
    }
  }
  if (source.ignores_labels && std::ranges::all_of(files.paths, has_image_name))
    return {&kImageFiles, std::move(files)};
  if (source.role == "train") warn_of_held_out_files(files.paths);
  const Format* format = format_of_file(files.paths[0]);
  for (const Path& path : std::span(files.paths).subspan(1)) {
    if (format->takes_many_files && format_of_file(path) == format) continue;
    throw bad_input(fmt::format("{} cannot be read together with {}", printable(path.string()),
                                printable(files.paths[0].string())),
                    "name one file, or several that are all tables, LEAF files or CIFAR batches");
  }
  if (format == &kTable) format = convert_tables(source, files);
  return {format, std::move(files)};
}

}  // namespace covey
