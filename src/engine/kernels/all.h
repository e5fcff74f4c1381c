#pragma once

#include "engine/kernels/examples.h"
#include "engine/kernels/indexing.h"
#include "engine/kernels/label_loss.h"
#include "engine/kernels/norms.h"
#include "engine/kernels/private_steps.h"
#include "engine/kernels/softmax.h"
#include "engine/kernels/strided.h"
#include "engine/kernels/weights.h"
#include "engine/kernels/windows.h"
