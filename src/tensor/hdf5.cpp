#include "tensor/hdf5.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "tensor/byte_source.h"
#include "tensor/hdf5_library.h"

namespace covey {
namespace {

using hdf5::enter_library;
using hdf5::Handle;

constexpr size_t kMostPaths = 100000;

hid_t access_in_memory() {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_core(access, kMiB, false);
  return access;
}

hid_t memory_type(ElementType type) {
  return type.is_real() ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT64;
}

// Other links could lead to other files.
herr_t list_hard_link(hid_t /*group*/, const char* path, const H5L_info_t* link, void* list) {
  auto& paths = *static_cast<std::vector<std::string>*>(list);
  if (link->type == H5L_TYPE_HARD) paths.emplace_back(path);
  return paths.size() > kMostPaths ? -1 : 0;
}

// `room` is the most bytes that it could hold.
bool read_dataset(hid_t dataset, const std::string& path, int64_t room, Tensors& tensors) {
  const Handle space(H5Dget_space(dataset));
  const Handle stored_type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(*stored_type);
  std::vector<hsize_t> sizes(std::max(0, H5Sget_simple_extent_ndims(*space)));
  if (H5Sget_simple_extent_dims(*space, sizes.data(), nullptr) < 0 ||
      (kind != H5T_FLOAT && kind != H5T_INTEGER) || !hdf5::is_within_file(dataset)) {
    return false;
  }
  Shape shape;
  for (const hsize_t size : sizes) shape.push_back(static_cast<int64_t>(std::min<hsize_t>(size, INT64_MAX)));
  const ElementType type = kind == H5T_FLOAT ? kFloat32 : ElementType{ElementType::Kind::Signed, 8};
  if (element_count(shape, type.bytes) > room) return false;
  require_memory(static_cast<double>(element_count(shape, type.bytes)), in_quotes(path), "free some memory");
  return H5Dread(dataset, memory_type(type), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                 tensors.add(path, type, shape).data()) >= 0;
}

}  // namespace

Tensors decode_hdf5(std::span<const std::byte> bytes, const std::string& prefix, const std::string& origin) {
  const auto damaged = [&](const std::string& detail) {
    return bad_input(fmt::format("{} is damaged: {}", origin, detail),
                     "copy, download or save the file again");
  };
  const std::unique_lock lock = enter_library();
  const Handle access(access_in_memory());
  // The library takes a copy. It insists that the name is no file's.
  H5Pset_file_image(*access, const_cast<std::byte*>(bytes.data()), bytes.size());
  const Handle file(H5Fopen("/dev/null/image", H5F_ACC_RDONLY, *access));
  std::vector<std::string> paths;
  if (H5Lvisit(*file, H5_INDEX_NAME, H5_ITER_INC, list_hard_link, &paths) < 0)
    throw damaged("it is not sound HDF5");
  Tensors tensors;
  for (const std::string& path : paths) {
    if (!path.starts_with(prefix) || tensors.find(path) != nullptr) continue;
    const Handle object(H5Oopen(*file, path.c_str(), H5P_DEFAULT));
    if (H5Iget_type(*object) == H5I_GROUP) continue;
    if (!read_dataset(*object, path, std::ssize(bytes) * kBestDeflateRatio - std::ssize(tensors.bytes()),
                      tensors))
      throw damaged(in_quotes(path) + " is not an array of numbers within the file");
  }
  return tensors;
}

std::string encode_hdf5(const Tensors& tensors) {
  const std::unique_lock lock = enter_library();
  const Handle access(access_in_memory());
  const Handle file(H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, *access));
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  const Handle storage(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_create_intermediate_group(*links, 1);
  H5Pset_obj_track_times(*storage, false);
  for (const TensorInfo& tensor : tensors.entries()) {
    const std::vector<hsize_t> sizes(tensor.shape.begin(), tensor.shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    const hid_t type = memory_type(tensor.type);
    const Handle dataset(H5Dcreate2(*file, tensor.name.c_str(), type, *space, *links, *storage, H5P_DEFAULT));
    if (static_cast<int64_t>(H5Tget_size(type)) != tensor.type.bytes ||
        H5Dwrite(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensors.bytes(tensor).data()) < 0) {
      throw failure(fmt::format("cannot write {} as HDF5", in_quotes(tensor.name)), "free some memory");
    }
  }
  H5Fflush(*file, H5F_SCOPE_GLOBAL);
  std::string bytes(std::max<ssize_t>(0, H5Fget_file_image(*file, nullptr, 0)), '\0');
  ensure(H5Fget_file_image(*file, bytes.data(), bytes.size()) > 0, "an HDF5 file in memory has its bytes");
  return bytes;
}

}  // namespace covey
