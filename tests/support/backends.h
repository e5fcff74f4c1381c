// Every way that the engine can run on this machine, for suites that must pass on all of them.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "engine/cuda/cuda_device.h"
#include "engine/device.h"

namespace covey::testing {

struct Backend {
  std::string name;
  bool tf32 = false;

  // Null if the back end cannot run here.
  std::function<std::unique_ptr<Device>()> open;

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) { return out << backend.name; }
};

// Switches that between them take a small problem through every product kernel, whole and in parts. The first
// three are the general kernel's tiles.
constexpr std::array<const char*, 5> kKernelSets{
    "matmul_*_128x64_*,-parts", "matmul_*_128x32_*,parts,matmul_add_parts", "matmul_*_32x64_*,parts",
    "slab_*_128x64_*,first_*_128x64_*,*_288x64_mn,*_160x64_mn,-short_sums,-parts",
    "slab_*_256x32_*,first_*_128x32_*,*_96x64_mn,*_32x32_mn,-short_sums,parts"};

Switches switches_of(const std::string& list);

// Each instruction set, and each precision with each of those.
std::vector<Backend> all_backends();

// The best instruction set, and each precision with the shapes that a run would choose.
std::vector<Backend> main_backends();

// The first GPU of whichever libcuda.so.1 the loader finds: under ctest, the host stand-in.
// Null if there is none, or if it lacks tensor cores that are asked for.
std::unique_ptr<cuda::CudaDevice> open_gpu(Precision precision, const std::string& switches = "");

}  // namespace covey::testing
