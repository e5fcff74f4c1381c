// What all uses of the HDF5 library share.
#pragma once

#include <hdf5.h>

#include <mutex>

namespace covey::hdf5 {

// Negative if the call that made it failed, and then every call that takes it fails too.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// Not every build of the library is safe in threads.
inline std::unique_lock<std::mutex> enter_library() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  // A file must not have a filter loaded from the disk.
  H5PLset_loading_state(0);
  return lock;
}

// Others could lead to other files.
inline bool is_within_file(hid_t dataset) {
  const Handle storage(H5Dget_create_plist(dataset));
  return H5Pget_external_count(*storage) == 0 && H5Pget_layout(*storage) != H5D_VIRTUAL;
}

}  // namespace covey::hdf5
