// Which kernels and fusions the engine may use, and which it should prefer. Results differ only by rounding.
#pragma once

#include <bitset>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace covey {

// docs/tuning.md says what each does.
enum class Feature {
  // Rewrites of the plan.
  Activations,
  Pools,
  Unpooling,
  Dropout,
  Descents,
  Factoring,
  Stacking,
  Chains,
  Hoisting,

  // Instructions that share a launch.
  ShortSums,
  ImageStages,
  BiasSums,
  Pairs,

  // How launches run.
  Parts,
  InlineParts,
  Vectors,
  Branches,
  Graphs,
  RunAhead,
  Winograd,

  Count,
};

const char* name_of(Feature feature);

class Switches {
 public:
  // Applies a list such as "-slab_*,*_32x64_*,-branches", in order. Throws bad input if an entry matches no
  // feature and none of the `kernels`.
  Switches& apply(std::string_view list, const std::vector<std::string>& kernels);

  Switches& turn_off(Feature feature) {
    off_.set(static_cast<size_t>(feature));
    return *this;
  }

  // Also switches off all that the other has off.
  Switches& restrict_to(const Switches& other);

  bool on(Feature feature) const { return !off_[static_cast<size_t>(feature)]; }
  bool allows(const std::string& kernel) const { return !kernels_off_.contains(kernel); }
  bool prefers(const std::string& name) const { return preferred_.contains(name); }

  // In one spelling for all the lists that mean the same. Empty for the defaults.
  std::string text() const;

 private:
  std::bitset<static_cast<size_t>(Feature::Count)> off_;
  std::set<std::string> kernels_off_;
  std::set<std::string> preferred_;
};

// What a plan needs to know of the device that will run it.
struct DeviceTraits {
  bool sparse_products = false;  // whether its products skip the zeros of a pool's gradient
  bool tensor_cores = false;     // whether they are in use
  Switches switches = {};
};

}  // namespace covey
