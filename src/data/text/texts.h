// The texts of a split, as its reader collects them, before they become tokens.
#pragma once

#include <string>
#include <vector>

#include "data/formats/formats.h"

namespace covey {

struct Texts {
  std::vector<std::string> inputs;
  std::vector<std::string> labels;   // empty, or one for each input
  std::vector<std::string> clients;  // likewise
  bool has_words_apart = false;      // its words have been parted by spaces already
  bool may_label_next = false;       // a label of one character may be the one that follows its input
  Reading reading;
};

// LEAF's Shakespeare, Sent140 and Reddit.
Texts read_leaf_texts(const FileSet& files, const SplitSource& source);

// TensorFlow Federated's Shakespeare and Stack Overflow.
Texts read_tff_texts(const FileSet& files, const SplitSource& source);

// The same in HDF5, or any array of texts there.
Texts read_hdf5_texts(const FileSet& files, const SplitSource& source);

// A column of CSV or TSV tables, or else the paragraphs of plain files.
Texts read_file_texts(const FileSet& files, const SplitSource& source);

}  // namespace covey
