#pragma once

#include "engine/sites/examples.h"
#include "engine/sites/norms.h"
#include "engine/sites/softmax.h"
#include "engine/sites/strided.h"
#include "engine/sites/weights.h"
#include "engine/sites/windows.h"
