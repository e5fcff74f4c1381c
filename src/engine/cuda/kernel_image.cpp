#include "engine/cuda/kernel_image.h"

#ifdef COVEY_FATBIN
asm(".pushsection .rodata\n"
    ".balign 64\n"
    "covey_fatbin:\n"
    ".incbin \"" COVEY_FATBIN
    "\"\n"
    ".popsection\n");
extern "C" __attribute__((visibility("hidden"))) const unsigned char covey_fatbin[];
#endif

namespace covey::cuda {

const void* kernel_image() {
#ifdef COVEY_FATBIN
  return covey_fatbin;
#else
  return nullptr;
#endif
}

const char* kernel_image_description() {
  return COVEY_KERNELS_DESCRIPTION;
}

}  // namespace covey::cuda
