#include "tensor/hdf5_file.h"

#include <cstring>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "tensor/hdf5_library.h"

namespace covey {
namespace {

using hdf5::enter_library;
using hdf5::Handle;

// Masks are mostly zeros, and HDF5 stores no chunk that was never written.
constexpr int64_t kBestHdf5Ratio = 100000;

herr_t list_member(hid_t group, const char* name, const H5L_info_t* link, void* list) {
  if (link->type != H5L_TYPE_HARD) return 0;
  auto& members = *static_cast<Hdf5File::Members*>(list);
  const Handle object(H5Oopen(group, name, H5P_DEFAULT));
  (H5Iget_type(*object) == H5I_GROUP ? members.groups : members.arrays).emplace_back(name);
  return 0;
}

// An open array that lies within its file, and is no larger than that could hold.
struct OpenArray {
  OpenArray(hid_t file, const std::string& path, const std::string& file_name, int64_t file_bytes)
      : origin(fmt::format("{} (array {})", file_name, in_quotes(path))),
        dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT)),
        space(H5Dget_space(*dataset)),
        type(H5Dget_type(*dataset)) {
    std::vector<hsize_t> sizes(std::max(0, H5Sget_simple_extent_ndims(*space)));
    const bool is_sound =
        H5Sget_simple_extent_dims(*space, sizes.data(), nullptr) >= 0 && hdf5::is_within_file(*dataset);
    for (const hsize_t size : sizes)
      shape.push_back(static_cast<int64_t>(std::min<hsize_t>(size, INT64_MAX)));
    if (shape.empty()) shape = {1};
    if (is_sound && element_count(shape, item_bytes()) / kBestHdf5Ratio <= file_bytes) return;
    throw bad_input(origin + " is missing or damaged, or lies in another file",
                    "save the file again, with every array in it");
  }

  int64_t item_bytes() const { return static_cast<int64_t>(H5Tget_size(*type)); }

  void read(hid_t as_type, void* target) const {
    if (H5Dread(*dataset, as_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, target) >= 0) return;
    throw bad_input(origin + " is damaged, or compressed in a way that Covey does not read",
                    "save it with compression='gzip', or with none");
  }

  std::string origin;
  Handle dataset;
  Handle space;
  Handle type;
  Shape shape;
};

// h5py stores booleans as an enumeration.
ElementType number_type(const OpenArray& array) {
  const H5T_class_t kind = H5Tget_class(*array.type);
  const int64_t bytes = array.item_bytes();
  if (kind == H5T_FLOAT) return bytes == 8 ? kFloat64 : kFloat32;
  if ((kind == H5T_INTEGER || kind == H5T_ENUM) && (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8))
    return {kind == H5T_INTEGER && H5Tget_sign(*array.type) == H5T_SGN_NONE ? ElementType::Kind::Unsigned
                                                                            : ElementType::Kind::Signed,
            bytes};
  throw bad_input(
      array.origin + " holds records or lists, expected plain numbers or text",
      "save each field as an array of its own, or load the file in a function: train: FILE.py:FUNCTION");
}

}  // namespace

Hdf5File::Hdf5File(const Path& path) : name_(printable(path.string())), file_bytes_(require_readable(path)) {
  const std::unique_lock lock = enter_library();
  file_ = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  if (file_ >= 0) return;
  throw bad_input(name_ + " is damaged, or another program is writing it",
                  "close it there, or copy or download the file again");
}

Hdf5File::~Hdf5File() {
  const std::unique_lock lock = enter_library();
  H5Fclose(file_);
}

Hdf5File::Members Hdf5File::members(const std::string& group) const {
  const std::unique_lock lock = enter_library();
  Members found;
  if (H5Literate_by_name(file_, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, list_member, &found,
                         H5P_DEFAULT) < 0)
    throw bad_input(fmt::format("{} is damaged in the group {}", name_, in_quotes(group)),
                    "copy or download the file again");
  return found;
}

int64_t Hdf5File::length(const std::string& path) const {
  const std::unique_lock lock = enter_library();
  return OpenArray(file_, path, name_, file_bytes_).shape[0];
}

bool Hdf5File::holds_text(const std::string& path) const {
  const std::unique_lock lock = enter_library();
  return H5Tget_class(*OpenArray(file_, path, name_, file_bytes_).type) == H5T_STRING;
}

std::vector<std::string> Hdf5File::texts(const std::string& path) const {
  const std::unique_lock lock = enter_library();
  const OpenArray array(file_, path, name_, file_bytes_);
  const int64_t count = element_count(array.shape);
  const int64_t width = array.item_bytes();
  require_memory(static_cast<double>(count) * static_cast<double>(width + 64), array.origin,
                 "use fewer examples");
  std::vector<std::string> found(count);
  if (H5Tis_variable_str(*array.type) > 0) {
    std::vector<char*> starts(count);
    array.read(*array.type, starts.data());
    std::ranges::transform(starts, found.begin(),
                           [](const char* start) { return start != nullptr ? start : ""; });
    H5Dvlen_reclaim(*array.type, *array.space, H5P_DEFAULT, starts.data());
    return found;
  }
  std::string all(count * width, '\0');
  array.read(*array.type, all.data());
  for (int64_t at = 0; at < count; ++at) found[at].assign(&all[at * width], strnlen(&all[at * width], width));
  return found;
}

void Hdf5File::append_numbers(const std::string& path, Array& array) const {
  const std::unique_lock lock = enter_library();
  const OpenArray own(file_, path, name_, file_bytes_);
  const ElementType type = number_type(own);
  if (array.shape.empty()) {
    array = {own.origin, type, own.shape, {}};
  } else if (type == array.type &&
             std::ranges::equal(std::span(own.shape).subspan(1), std::span(array.shape).subspan(1))) {
    array.shape[0] += own.shape[0];
  } else {
    throw bad_input(fmt::format("{} holds {} of shape {}, unlike {}", own.origin, to_string(type),
                                to_string(own.shape), array.origin),
                    "give every client's examples one shape and type");
  }
  const size_t held = array.bytes.size();
  const int64_t bytes = element_count(array.shape, type.bytes);
  if (bytes > static_cast<int64_t>(array.bytes.capacity()))
    require_room(static_cast<double>(bytes), own.origin, "use fewer examples");
  array.bytes.resize(bytes);
  const Handle native(type == kFloat32 ? H5Tcopy(H5T_NATIVE_FLOAT)
                                       : H5Tget_native_type(*own.type, H5T_DIR_ASCEND));
  if (static_cast<int64_t>(H5Tget_size(*native)) != type.bytes)
    throw bad_input(own.origin + " has numbers of an unusual size", "save them as float32");
  if (array.bytes.size() > held) own.read(*native, &array.bytes[held]);
}

}  // namespace covey
