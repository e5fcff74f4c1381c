// Compares each of a GPU's launches with the CPU's result on the very same inputs. Differences then cannot
// grow from one layer to the next, so the tolerance is tight and the launch at fault is known.
#pragma once

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

// Of any one value, as a share of the largest in its array. The CPU rounds factors as the GPU does, which
// leaves only the order of the sums.
constexpr double kLaunchTolerance = 5e-4;

class LaunchCheck {
 public:
  enum class Scope { Everything, Products };

  explicit LaunchCheck(CudaDevice& gpu, Scope scope = Scope::Everything) : gpu_(gpu), scope_(scope) {}

  // An inspector. It checks a wave's first two steps, its last, and any that covers fewer clients than the
  // one before. Throws a failure that names the first launch that differs.
  void inspect(const StageRun& run);

  int launches() const { return launches_; }
  double largest_difference() const { return largest_difference_; }

 private:
  CudaDevice& gpu_;
  Scope scope_;
  int last_slots_ = 0;
  int launches_ = 0;
  double largest_difference_ = 0;
};

// `problem` says what differs, and `avoided_by` which switches do without it.
Error wrong_results(CudaDevice& gpu, const std::string& problem, const std::vector<std::string>& avoided_by);

}  // namespace covey::cuda
