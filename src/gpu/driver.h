// The CUDA driver, opened at run time so that the executable starts on any machine and builds with no
// toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/error.h"

namespace covey::gpu {

using Result = int;
using DeviceAddress = unsigned long long;  // NOLINT(google-runtime-int): the driver's own type
using Handle = void*;                      // a context, module, function, stream, event or graph

constexpr Result kSuccess = 0;
constexpr Result kOutOfMemory = 2;
constexpr Result kStubLibrary = 34;
constexpr Result kNoDevice = 100;
constexpr Result kNotReady = 600;

constexpr int kAttributeMultiprocessors = 16;
constexpr int kAttributeIntegrated = 18;
constexpr int kAttributeMajor = 75;
constexpr int kAttributeMinor = 76;
constexpr int kAttributeMostSharedBytes = 97;  // for a block that asks
constexpr int kFunctionMostDynamicShared = 8;
constexpr unsigned kStreamNonBlocking = 1;

struct Uuid {
  unsigned char bytes[16];
};

struct KernelNode {
  Handle kernel;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

// The exported name and the parameters of each call. All exist in driver 470 and later.
#define COVEY_DRIVER_CALLS(CALL)                                                                      \
  CALL(cuInit, (unsigned))                                                                            \
  CALL(cuGetErrorName, (Result, const char**))                                                        \
  CALL(cuDeviceGetCount, (int*))                                                                      \
  CALL(cuDeviceGet, (int*, int))                                                                      \
  CALL(cuDeviceGetName, (char*, int, int))                                                            \
  CALL(cuDeviceGetUuid_v2, (Uuid*, int))                                                              \
  CALL(cuDeviceGetAttribute, (int*, int, int))                                                        \
  CALL(cuDeviceTotalMem_v2, (size_t*, int))                                                           \
  CALL(cuDevicePrimaryCtxRetain, (Handle*, int))                                                      \
  CALL(cuDevicePrimaryCtxRelease_v2, (int))                                                           \
  CALL(cuCtxSetCurrent, (Handle))                                                                     \
  CALL(cuMemGetInfo_v2, (size_t*, size_t*))                                                           \
  CALL(cuMemAlloc_v2, (DeviceAddress*, size_t))                                                       \
  CALL(cuMemFree_v2, (DeviceAddress))                                                                 \
  CALL(cuMemAllocHost_v2, (void**, size_t))                                                           \
  CALL(cuMemFreeHost, (void*))                                                                        \
  CALL(cuMemcpyDtoDAsync_v2, (DeviceAddress, DeviceAddress, size_t, Handle))                          \
  CALL(cuMemcpyHtoDAsync_v2, (DeviceAddress, const void*, size_t, Handle))                            \
  CALL(cuMemcpyDtoHAsync_v2, (void*, DeviceAddress, size_t, Handle))                                  \
  CALL(cuMemsetD8Async, (DeviceAddress, unsigned char, size_t, Handle))                               \
  CALL(cuModuleLoadData, (Handle*, const void*))                                                      \
  CALL(cuModuleUnload, (Handle))                                                                      \
  CALL(cuModuleGetFunction, (Handle*, Handle, const char*))                                           \
  CALL(cuFuncSetAttribute, (Handle, int, int))                                                        \
  CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int*, Handle, int, size_t))                      \
  CALL(cuLaunchKernel, (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                        Handle, void**, void**))                                                      \
  CALL(cuStreamCreate, (Handle*, unsigned))                                                           \
  CALL(cuStreamDestroy_v2, (Handle))                                                                  \
  CALL(cuStreamSynchronize, (Handle))                                                                 \
  CALL(cuGraphCreate, (Handle*, unsigned))                                                            \
  CALL(cuGraphAddKernelNode, (Handle*, Handle, const Handle*, size_t, const KernelNode*))             \
  CALL(cuGraphAddEventRecordNode, (Handle*, Handle, const Handle*, size_t, Handle))                   \
  CALL(cuGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long))                            \
  CALL(cuGraphLaunch, (Handle, Handle))                                                               \
  CALL(cuGraphDestroy, (Handle))                                                                      \
  CALL(cuGraphExecDestroy, (Handle))                                                                  \
  CALL(cuEventCreate, (Handle*, unsigned))                                                            \
  CALL(cuEventDestroy_v2, (Handle))                                                                   \
  CALL(cuEventRecord, (Handle, Handle))                                                               \
  CALL(cuEventSynchronize, (Handle))                                                                  \
  CALL(cuEventQuery, (Handle))                                                                        \
  CALL(cuEventElapsedTime, (float*, Handle, Handle))

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarations
#define COVEY_DECLARE_CALL(name, parameters) Result(*name) parameters = nullptr;
  COVEY_DRIVER_CALLS(COVEY_DECLARE_CALL)
#undef COVEY_DECLARE_CALL

  // "CUDA_ERROR_OUT_OF_MEMORY (2)"
  std::string describe(Result result) const;

  // Names `action`, and what usually causes the result.
  Error error(Result result, const char* action) const;

  // Throws that, unless the result is success.
  void check(Result result, const char* action) const;
};

// The outcome of opening and starting the driver.
struct DriverProbe {
  const Driver* driver = nullptr;  // null if it cannot be used
  bool sees_no_gpu = false;        // the failure is what a machine without a GPU would give
  std::string problem;
  std::string hint;
};

// Tried once; the driver then stays loaded.
const DriverProbe& probe_driver();

}  // namespace covey::gpu
