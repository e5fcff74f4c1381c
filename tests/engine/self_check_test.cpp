// The check that every run on a GPU starts with.
#include "engine/cuda/self_check.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "base/error.h"
#include "support/backends.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

TEST(SelfCheck, PassesOnSoundKernelsAndRestoresTheTarget) {
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    const auto gpu = open_gpu(precision);
    if (!gpu) GTEST_SKIP() << "no CUDA driver, or no tensor cores; ctest supplies a stand-in";
    cuda::check_kernels(*gpu);
    EXPECT_EQ(gpu->target().precision, precision);
    EXPECT_EQ(gpu->target().switches.text(), "");
  }
}

// Empty on a real GPU.
std::vector<std::string> stand_in_kernels() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  auto* name_at = reinterpret_cast<const char* (*)(size_t)>(
      library != nullptr ? dlsym(library, "stand_in_kernel_name") : nullptr);
  std::vector<std::string> names;
  while (name_at != nullptr && name_at(names.size()) != nullptr) names.emplace_back(name_at(names.size()));
  return names;
}

// The cause and the hint, or nothing if the check passes.
std::string failure_under(const std::string& fault, Precision precision, const std::string& switches = "") {
  setenv("COVEY_STAND_IN_FAULT", fault.c_str(), 1);
  std::string message;
  try {
    cuda::check_kernels(*open_gpu(precision, switches));
  } catch (const Error& error) {
    message = fmt::format("{} {}", error.what(), error.hint());
  }
  unsetenv("COVEY_STAND_IN_FAULT");
  return message;
}

class PlantedFaults : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kernels.empty()) GTEST_SKIP() << "faults are planted in the stand-in, which ctest supplies";
  }

  const std::vector<std::string> kernels = stand_in_kernels();
};

TEST_F(PlantedFaults, EveryKernelIsReachedAndNamed) {
  ASSERT_GE(kernels.size(), 65);
  for (const std::string& kernel : kernels) {
    // It makes no result.
    if (kernel == "peak_rate") continue;
    const Precision precision = kernel.find("_mma_") != std::string::npos ? Precision::Tf32 : Precision::Fp32;
    const std::string named = kernel == "step_server"        ? "or in "
                              : kernel == "matmul_add_parts" ? " with "
                                                             : "the CPU's is ";
    EXPECT_THAT(failure_under("skip:" + kernel, precision), HasSubstr(named + kernel));
  }
}

TEST_F(PlantedFaults, EveryStageOfAJoinedLaunchIsReached) {
  for (size_t kind = 0; kind < std::variant_size_v<WithImageStages<std::variant>>; ++kind) {
    EXPECT_THAT(failure_under(fmt::format("image_stage:{}", kind), Precision::Fp32),
                HasSubstr("is image_stages ("))
        << kind;
  }
}

TEST_F(PlantedFaults, AFaultInOnePathIsFoundAndItsSwitchAvoidsIt) {
  for (const auto& [fault, avoided_by] : {std::pair("pooled_slab", "-pools"),
                                          {"pooled_gradient", "-unpooling"},
                                          {"pooled_patches", "-unpooling"},
                                          {"product_dropout", "-dropout"},
                                          {"bias_sums", "-bias_sums"},
                                          {"tickets", "-inline_parts"},
                                          {"lone_sum", "-column_sums"},
                                          {"joined_sums", "-short_sums"},
                                          {"image_stage:6", "-image_stages"},
                                          {"skip:pair_mma_32x64_kk", "-pairs"},
                                          {"skip:slab_mma_288x64_mn", "-slab_mma_288x64_mn"},
                                          {"skip:matmul_add_parts", "-matmul_add_parts"},
                                          {"edges", "-graphs"}}) {
    EXPECT_THAT(failure_under(fault, Precision::Tf32), HasSubstr(std::string(" ") + avoided_by + ' '))
        << fault;
    EXPECT_EQ(failure_under(fault, Precision::Tf32, avoided_by), "") << fault;
  }
}

TEST_F(PlantedFaults, AWriteOutsideAnArrayIsFound) {
  EXPECT_THAT(failure_under("overrun", Precision::Fp32), HasSubstr("writes outside its arrays"));
}

TEST_F(PlantedFaults, EveryProductKernelIsACandidate) {
  std::vector<std::string> products = kernels;
  std::erase_if(products, [](const std::string& name) {
    return name != "column_sums" && !name.starts_with("matmul_") && !name.starts_with("slab_") &&
           !name.starts_with("first_");
  });
  EXPECT_THAT(cuda::switchable_kernels(), ::testing::UnorderedElementsAreArray(products));
}

}  // namespace
}  // namespace covey::testing
