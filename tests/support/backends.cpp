#include "support/backends.h"

#include "engine/cpu/cpu_device.h"
#include "engine/cuda/kernel_image.h"

namespace covey::cpu {
// AVX-512's tile sizes, compiled for any processor, so that their logic is tested on machines without it.
extern const Simd kSixteenLanes;
}  // namespace covey::cpu

namespace covey::testing {
namespace {

Backend cpu_backend(const cpu::Simd& simd) {
  return {std::string("cpu_") + simd.name, false,
          [&simd] { return cpu::open_device(Precision::Fp32, simd); }};
}

Backend gpu_backend(bool tf32, const std::string& variant = "", const std::string& switches = "") {
  return {std::string(tf32 ? "cuda_tf32" : "cuda_fp32") + variant, tf32,
          [=] { return open_gpu(tf32 ? Precision::Tf32 : Precision::Fp32, switches); }};
}

}  // namespace

Switches switches_of(const std::string& list) {
  return Switches().apply(list, cuda::switchable_kernels());
}

std::unique_ptr<cuda::CudaDevice> open_gpu(Precision precision, const std::string& switches) {
  const gpu::Driver* driver = gpu::probe_driver().driver;
  if (driver == nullptr) return nullptr;
  const gpu::GpuInfo gpu = gpu::list_gpus(*driver).at(0);
  if (precision != Precision::Fp32 && gpu.capability < cuda::kTensorCoreCapability) return nullptr;
  // The stand-in reads only a fatbin's first word, so these tests need no nvcc.
  static constexpr uint32_t kEmptyFatbin[8] = {0xba55ed50};
  const void* image = cuda::kernel_image() != nullptr ? cuda::kernel_image() : kEmptyFatbin;
  return std::make_unique<cuda::CudaDevice>(*driver, gpu, image, precision, switches_of(switches));
}

std::vector<Backend> all_backends() {
  std::vector<Backend> backends{cpu_backend(cpu::kSixteenLanes)};
  for (const cpu::Simd* simd : cpu::supported_simd()) backends.push_back(cpu_backend(*simd));
  for (size_t shape = 0; shape < kKernelSets.size(); ++shape) {
    for (const bool tf32 : {false, true}) {
      if (tf32 || shape < 3)
        backends.push_back(gpu_backend(tf32, "_shape" + std::to_string(shape), kKernelSets[shape]));
    }
  }
  return backends;
}

std::vector<Backend> main_backends() {
  return {cpu_backend(cpu::chosen_simd()), gpu_backend(false), gpu_backend(true)};
}

}  // namespace covey::testing
