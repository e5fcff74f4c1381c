#include "data/scaling.h"

#include <cmath>

namespace covey {
namespace {

template <class Stored>
void learn(Dataset& dataset, double unit) {
  const std::span values(reinterpret_cast<const Stored*>(dataset.train.values.data()),
                         dataset.train.values.size() / sizeof(Stored));
  const size_t channels = dataset.shape[0];
  const size_t count = values.size() / channels;
  // Measured from the first example, so that a large mean does not swamp a small deviation.
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  for (size_t start = 0; start < values.size(); start += channels) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const double offset = static_cast<double>(values[start + channel]) - values[channel];
      sums[channel] += offset;
      squares[channel] += offset * offset;
    }
  }
  dataset.mean.resize(channels);
  dataset.deviation.resize(channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    const double offset = sums[channel] / count;
    const auto deviation = static_cast<float>(unit * std::sqrt(squares[channel] / count - offset * offset));
    dataset.mean[channel] = static_cast<float>(unit * (values[channel] + offset));
    dataset.deviation[channel] = std::isnormal(deviation) ? deviation : 1;
  }
}

}  // namespace

void learn_scaling(Dataset& dataset) {
  dataset.train.is_uint8 ? learn<uint8_t>(dataset, 1.0 / 255) : learn<float>(dataset, 1);
}

}  // namespace covey
