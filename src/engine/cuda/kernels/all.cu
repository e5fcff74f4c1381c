// Every kernel, as one module.
#include "engine/cuda/kernels/column_sums.cuh"
#include "engine/cuda/kernels/grid.cuh"
#include "engine/cuda/kernels/loss.cuh"
#include "engine/cuda/kernels/matmul.cuh"
#include "engine/cuda/kernels/matmul_slab.cuh"
#include "engine/cuda/kernels/norm_stages.cuh"
#include "engine/cuda/kernels/pointwise.cuh"
#include "engine/cuda/kernels/round.cuh"
