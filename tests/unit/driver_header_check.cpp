// Covey declares the driver's calls itself, so that it builds without a toolkit. Where NVIDIA's header is
// present, compiling this file proves that the two agree.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <cstddef>
#include <type_traits>

// Covey calls this one's first version, which every driver has, and the header declares only its second.
#undef cuGraphAddKernelNode
extern "C" CUresult cuGraphAddKernelNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t,
                                         const CUDA_KERNEL_NODE_PARAMS_v1*);

#include "gpu/driver.h"

namespace covey::gpu {
namespace {

// Handles are pointers to types that Covey does not name, and enums are ints.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_void_v<Ours>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> && sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool called_alike(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (passed_alike<Ours, Theirs>() && ...);
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): this is a type
#define COVEY_CHECK_CALL(name, parameters) \
  static_assert(called_alike(std::add_pointer_t<Result parameters>(), ::name));
COVEY_DRIVER_CALLS(COVEY_CHECK_CALL)

static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kStubLibrary == CUDA_ERROR_STUB_LIBRARY &&
              kNoDevice == CUDA_ERROR_NO_DEVICE && kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kAttributeMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT &&
              kAttributeIntegrated == CU_DEVICE_ATTRIBUTE_INTEGRATED &&
              kAttributeMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR &&
              kAttributeMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kFunctionMostDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
              kStreamNonBlocking == CU_STREAM_NON_BLOCKING &&
              kAttributeMostSharedBytes == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(offsetof(KernelNode, grid) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, gridDimX) &&
              offsetof(KernelNode, block) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, blockDimX) &&
              offsetof(KernelNode, shared_bytes) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, sharedMemBytes) &&
              offsetof(KernelNode, arguments) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, kernelParams));

}  // namespace
}  // namespace covey::gpu
#endif
