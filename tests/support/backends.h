// Every way that the engine can run on this machine, for suites that must pass on all of them.
#pragma once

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

// Each instruction set, and each precision with each tile shape.
std::vector<Backend> all_backends();

// The best instruction set, and each precision with the shapes that a run would choose.
std::vector<Backend> main_backends();

// The first GPU of whichever libcuda.so.1 the loader finds: under ctest, the host stand-in.
// Null if there is none, or if it lacks tensor cores that are asked for.
std::unique_ptr<cuda::CudaDevice> open_gpu(Precision precision, std::optional<int> shape = {});

}  // namespace covey::testing
