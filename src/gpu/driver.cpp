#include "gpu/driver.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/error.h"

namespace covey::gpu {
namespace {

// Never "libcuda.so": that name is often a toolkit's stub.
constexpr const char* kLibrary = "libcuda.so.1";

std::string usual_remedy(Result result) {
  switch (result) {
    case kOutOfMemory:
      return "another program may have taken the GPU's memory; see nvidia-smi, or lower --parallel";
    case kStubLibrary:
      return "a toolkit's stub is hiding the real driver; take its stubs folder out of LD_LIBRARY_PATH";
    case 46:
      return "the GPU is in exclusive or prohibited compute mode; see nvidia-smi -q -d COMPUTE";
    case kNoDevice:
      return "check CUDA_VISIBLE_DEVICES, that a container was started with the GPU, and access to "
             "/dev/nvidia*";
    case 200:
    case 209:
    case 218:
    case 222:
      return "the driver cannot run this build's kernels; update the driver, or build with a CUDA 12 nvcc "
             "and this "
             "GPU's architecture (docs/building.md)";
    case 802:
      return "start NVIDIA's Fabric Manager, of the same version as the driver";
    case 803:
    case 804:
      return "libcuda and the kernel driver differ in version; reboot after an upgrade, and take any "
             "cuda/compat "
             "folder out of the library path";
    case 999:
      return "check that /dev/nvidia-uvm exists; after a suspend, reload the nvidia_uvm module";
    default:
      return "check the GPU with nvidia-smi, or use --device cpu";
  }
}

DriverProbe open_driver(Driver& driver) {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return {nullptr, true, fmt::format("there is no NVIDIA driver ({})", dlerror()),
            "install the driver, or start the container with the GPU (docker run --gpus all)"};
  }
  std::string missing;
#define COVEY_FIND_CALL(name, parameters)                                       \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, #name)); \
  missing = driver.name == nullptr ? #name : missing;
  COVEY_DRIVER_CALLS(COVEY_FIND_CALL)
#undef COVEY_FIND_CALL
  if (!missing.empty()) {
    return {nullptr, false, fmt::format("the NVIDIA driver is too old: {} has no {}", kLibrary, missing),
            "update it to version 525 or later"};
  }
  // Number the GPUs as nvidia-smi does, unless that would change what an inherited list means.
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);
  const Result result = driver.cuInit(0);
  if (result == kSuccess) return {&driver, false, "", ""};
  const char* what = result == kStubLibrary ? "there is no NVIDIA driver, only a stub of it"
                     : result == kNoDevice  ? "the NVIDIA driver sees no GPU"
                                            : "the NVIDIA driver did not start";
  return {nullptr, result == kStubLibrary || result == kNoDevice,
          fmt::format("{}: {}", what, driver.describe(result)), usual_remedy(result)};
}

}  // namespace

std::string Driver::describe(Result result) const {
  const char* name = nullptr;
  const bool named = cuGetErrorName(result, &name) == kSuccess && name != nullptr;
  return named ? fmt::format("{} ({})", name, result) : fmt::format("CUDA error {}", result);
}

Error Driver::error(Result result, const char* action) const {
  return failure(fmt::format("the GPU failed while {}: {}", action, describe(result)), usual_remedy(result));
}

void Driver::check(Result result, const char* action) const {
  if (result != kSuccess) throw error(result, action);
}

const DriverProbe& probe_driver() {
  static Driver driver;
  static const DriverProbe probe = open_driver(driver);
  return probe;
}

}  // namespace covey::gpu
