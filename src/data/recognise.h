// Tells which format a split is in, and which files belong to it.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/formats/formats.h"
#include "data/text/texts.h"

namespace covey {

struct Format {
  std::string name;
  Split (*read)(const FileSet&, const SplitSource&);
  bool takes_many_files = false;
  std::vector<std::string> keys = {};                                 // that may stand beside `path`
  Texts (*read_texts)(const FileSet&, const SplitSource&) = nullptr;  // under data.text
};

// Throws bad input, with the way forward, for what Covey does not read.
std::pair<const Format*, FileSet> recognise(const SplitSource& source);

// As FILE.py:FUNCTION does.
bool names_function(const Path& path);

// `start` is the file's first bytes.
void refuse_pickle(const Path& path, std::string_view start);

}  // namespace covey
