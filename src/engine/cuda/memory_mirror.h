// The host's copies of a GPU's allocations, for the CPU to run the same instructions on.
#pragma once

#include <map>
#include <vector>

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

class MemoryMirror {
 public:
  explicit MemoryMirror(CudaDevice& gpu) : gpu_(gpu) {}

  // The copy of what a GPU's address holds. Its allocation is downloaded when it is first asked for.
  template <class T>
  T* on_host(T* address) {
    return address == nullptr ? nullptr : static_cast<T*>(find(address));
  }

  Instruction on_host(Instruction instruction);
  Frame on_host(Frame frame, bool with_examples);

  // An allocation twice over: as the mirror has it, and as the GPU has it now.
  struct Versions {
    std::span<std::byte> mirrored;
    std::span<const std::byte> current;

    // The GPU's version of a place in the mirror.
    template <class T>
    const T* on_gpu(const T* place) const {
      return reinterpret_cast<const T*>(current.data() +
                                        (reinterpret_cast<const std::byte*>(place) - mirrored.data()));
    }
  };

  // Of the allocation that a GPU's address is in. It lasts until the next call.
  Versions download_again(const void* address);

  bool is_in(const void* address, const Versions& versions) const {
    return copies_.at(gpu_.stream().block_of(address).data()).data() == versions.mirrored.data();
  }

 private:
  void* find(const void* address);

  CudaDevice& gpu_;
  std::map<const std::byte*, std::vector<std::byte>> copies_;
  std::vector<std::byte> current_;
};

}  // namespace covey::cuda
