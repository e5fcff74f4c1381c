// Where a GPU's tuning is kept: the user's cache, and the folder of each run that uses it.
#pragma once

#include "base/files.h"
#include "engine/cuda/cuda_device.h"

namespace covey {

// The file that COVEY_TUNING names, or none, or else what `covey tune` has kept for this card and build.
void load_tuning(cuda::CudaDevice& gpu);

// Adds to what is kept for this card and build, and returns the file.
Path keep_tuning(cuda::CudaDevice& gpu, const cuda::Tuning& tuning);

// A resumed run goes on with the file in its folder, or untuned if it has none. COVEY_TUNING overrides that.
void load_recorded_tuning(cuda::CudaDevice& gpu, const Path& file);

// What the plans so far use, as a file's text. Empty if they use none.
std::string tuning_in_use(cuda::CudaDevice& gpu);

// Takes such a text, as far as it is for this card and build.
void adopt_tuning(cuda::CudaDevice& gpu, const std::string& text);

}  // namespace covey
