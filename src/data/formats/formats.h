// One reader for each format that holds a whole split.
#pragma once

#include <vector>

#include "data/split.h"

namespace covey {

struct FileSet {
  std::vector<Path> paths;
  bool is_collection = false;  // from a folder, a pattern or a list, even if that gave one file

  // For each file that Python has read, what it made of it.
  std::map<Path, Path> converted = {};

  const Path& content_of(const Path& path) const {
    return converted.contains(path) ? converted.at(path) : path;
  }
};

// IDX or .npy files, plain or gzipped. `client` may be empty.
Split read_array_files(const Path& x, const Path& y, const Path& client);

// An archive with arrays of inputs, labels and, optionally, clients.
Split read_npz(const FileSet& files, const SplitSource& source);

// The same in an HDF5 file, which may also be one of TensorFlow Federated's.
Split read_hdf5(const FileSet& files, const SplitSource& source);

// The same, as Python has converted them.
Split read_converted_arrays(const FileSet& files, const SplitSource& source);

// A SQLite database of TensorFlow Federated, plain or compressed with xz or lzma.
Split read_tff(const FileSet& files, const SplitSource& source);

// JSON files as LEAF's scripts write them.
Split read_leaf(const FileSet& files, const SplitSource& source);

// The binary batches of CIFAR-10 or CIFAR-100.
Split read_cifar(const FileSet& files, const SplitSource& source);

// A folder of CLASS/image or CLIENT/CLASS/image.
Split read_image_folder(const FileSet& files, const SplitSource& source);

// With no labels, to be predicted.
Split read_image_files(const FileSet& files, const SplitSource& source);

// Folders of images and of their masks, in pairs.
Split read_masked_folders(const FileSet& files, const SplitSource& source);

// One table, or one for each client. Its rows may name image files.
Split read_tables(const FileSet& files, const SplitSource& source);

}  // namespace covey
