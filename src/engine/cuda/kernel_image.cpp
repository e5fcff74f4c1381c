#include "engine/cuda/kernel_image.h"

#include "base/checksum.h"
#include "base/error.h"

#ifdef COVEY_FATBIN
asm(".pushsection .rodata\n"
    ".balign 64\n"
    "covey_fatbin:\n"
    ".incbin \"" COVEY_FATBIN
    "\"\n"
    "covey_fatbin_end:\n"
    ".popsection\n");
extern "C" __attribute__((visibility("hidden"))) const unsigned char covey_fatbin[], covey_fatbin_end[];
#endif

namespace covey::cuda {

const void* kernel_image() {
#ifdef COVEY_FATBIN
  return covey_fatbin;
#else
  return nullptr;
#endif
}

std::string kernel_build() {
#ifdef COVEY_FATBIN
  return fmt::format("{:016x}", checksum_of(std::span(&covey_fatbin[0], &covey_fatbin_end[0])));
#else
  return "";
#endif
}

const char* kernel_image_description() {
  return COVEY_KERNELS_DESCRIPTION;
}

}  // namespace covey::cuda
