// A model of how cuDNN opens the rest of itself by name, at the first convolution.
#pragma once

#include "doctor/facts.h"
#include "doctor/loader.h"

namespace covey::doctor {

// The libcudnn that the process uses, or null.
const Loaded* find_cudnn(const Process& process);

void open_cudnn_parts(const Facts& facts, Process& process);

// Whether this is a part that the process's cuDNN lacks, and so has taken from somewhere else.
bool fills_hole_in_cudnn(const Facts& facts, const Process& process, const Loaded& file);

}  // namespace covey::doctor
