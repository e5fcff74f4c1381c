// Finds data files: in folders, and by patterns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace covey {

// In the order that people count, so that 2 comes before 10. Hidden entries are left out.
struct Listing {
  std::vector<Path> files;
  std::vector<Path> folders;
};

Listing list_folder(const Path& folder);
bool comes_before(const Path& one, const Path& other);

bool is_folder(const Path& path);

// Whether the path has * or ?, and is not the name of a file.
bool is_pattern(const Path& path);

// What a pattern matches, which must be something, or else the path itself.
std::vector<Path> expand(const Path& path);

// At most `count` bytes.
std::string start_of_file(const Path& path, size_t count);

// "train", "test" or "val", if one of the name's words says so, as in a_train.csv or Validation. Else empty.
std::string split_named_by(const std::string& name);

// Both look past a last .gz. The extension is in lower case, with its dot.
std::string extension_of(const Path& path);
std::string stem_of(const Path& path);

// For files that are each a client: their names without their extensions or, as for a/train.csv and
// b/train.csv, their folders' names.
std::vector<std::string> client_names(const std::vector<Path>& paths);

bool has_extension(const Path& path, std::initializer_list<std::string_view> extensions);

// Warns of files that are left out, unless their names show that they are notes, code or a system's own.
void warn_of_skipped(std::vector<Path> paths, const char* reason);
bool is_note(const Path& path);

bool is_workbook(const Path& path);
bool is_parquet(const Path& path);
bool is_nifti(const Path& path);

// Of a picture or a volume.
bool has_image_name(const Path& path);

// Directly, or in one of its folders.
bool holds_images(const Path& folder);

}  // namespace covey
