// The arrays of a training or test split, as the files hold them.
#pragma once

#include <optional>

#include "base/files.h"
#include "data/columns.h"
#include "data/inputs.h"
#include "data/source.h"

namespace covey {

// All have the same length, of at least one.
struct Split {
  Array x;
  Column y;
  std::optional<Column> client;
  Reading reading = {};
  ChannelOrder layout = ChannelOrder::Auto;   // unless the format fixes it
  std::vector<std::string> class_names = {};  // of numbered labels, if the files have them
  bool has_labels = true;                     // else `y` is all zeros
  bool labels_are_tokens = false;
  std::string x_key = "x";
  std::map<std::string, Array> named = {};            // by key, if the source takes them
  std::map<std::string, std::string> spellings = {};  // of the arrays' names, by key
  Scans scans = {};
};

// Each file is IDX or .npy, plain or gzipped, and `client` may be empty. Or they are folders of images and
// masks.
Split read_split(const Path& x, const Path& y, const Path& client, SplitSource source = {});

// Any format that holds both inputs and labels.
Split read_split(const SplitSource& source);

}  // namespace covey
