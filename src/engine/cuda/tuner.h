// Times the candidates for each product that a GPU is given, on the job's own arrays.
#pragma once

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

struct TunedProduct {
  std::string layer;
  std::string signature;
  int clients = 0;
  int candidates = 0;  // that were timed
  KernelChoice usual;
  KernelChoice fastest;
  double usual_seconds = 0;
  double seconds = 0;
};

class Tuner {
 public:
  // It starts from no tuning. The device must outlive it.
  explicit Tuner(CudaDevice& gpu);

  // An inspector. Products are repeated, so a learning rate other than 0 would spoil the weights.
  void inspect(const StageRun& run);

  const Tuning& tuning() const { return target_.tuning; }
  const std::vector<TunedProduct>& products() const { return products_; }

 private:
  void tune(const Product& product, const LaunchGroup& group, const StageRun& run);

  CudaDevice& gpu_;
  Target target_;
  std::vector<TunedProduct> products_;
};

}  // namespace covey::cuda
