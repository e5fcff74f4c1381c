// The product's own kernels, compiled for the host.
#include "stand_in/hardware.h"

// This must follow the header above.
#include "engine/cuda/kernels/all.cu"  // NOLINT(bugprone-suspicious-include)
