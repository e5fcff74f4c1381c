// The fast Fourier transform, for convolutions. The frequencies are left in bit-reversed order, which does
// not matter to a product.
#pragma once

#include <complex>
#include <numbers>
#include <vector>

namespace covey {

// Without the standard product's care for infinities, which is slow.
template <class T>
std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class T>
class Fourier {
 public:
  using Values = std::vector<std::complex<T>>;

  // `size` is a power of two.
  explicit Fourier(size_t size) : turns_(size) {
    const size_t half = size / 2;
    for (size_t i = 0; i < half; ++i) turns_[half + i] = std::polar(T{1}, std::numbers::pi_v<T> * i / half);
    for (size_t i = half; i-- > 1;) turns_[i] = turns_[2 * i];
  }

  void forward(Values& values) const {
    for (size_t half = values.size() / 2; half > 0; half /= 2) {
      for_each_pair(values, half, [](std::complex<T>& a, std::complex<T>& b, std::complex<T> turn) {
        const std::complex<T> difference = a - b;
        a += b;
        b = times(difference, std::conj(turn));
      });
    }
  }

  // Undoes `forward`, but for a factor of the size.
  void backward(Values& values) const {
    for (size_t half = 1; half < values.size(); half *= 2) {
      for_each_pair(values, half, [](std::complex<T>& a, std::complex<T>& b, std::complex<T> turn) {
        const std::complex<T> turned = times(b, turn);
        b = a - turned;
        a += turned;
      });
    }
  }

 private:
  template <class Butterfly>
  void for_each_pair(Values& values, size_t half, Butterfly butterfly) const {
    const std::complex<T>* turns = &turns_[half];
    for (size_t start = 0; start < values.size(); start += 2 * half) {
      std::complex<T>* low = &values[start];
      for (size_t i = 0; i < half; ++i) butterfly(low[i], low[half + i], turns[i]);
    }
  }

  Values turns_;  // from `half` on, the `half` angles that pairs so far apart need
};

}  // namespace covey
