// An update's tensors less the global model's, of any type, a piece at a time.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "tensor/tensors.h"

namespace covey {

constexpr int64_t kPieceElements = 16384;

// Others are subtracted and summed in doubles.
inline bool is_narrow(ElementType type) {
  return type.is_real() && type.bytes <= 4;
}

// Calls body(first, count) for each piece of a tensor.
template <class Body>
void for_each_piece(const TensorInfo& tensor, Body body) {
  const int64_t total = element_count(tensor.shape);
  for (int64_t first = 0; first < total; first += kPieceElements) {
    body(first, std::min(kPieceElements, total - first));
  }
}

// Stored numbers, as they are if they have this type already, and otherwise converted into `room`.
template <class T>
const T* as_numbers(ElementType type, const std::byte* stored, int64_t count, std::vector<T>& room) {
  if (type.kind == ElementType::Kind::Float && type.bytes == sizeof(T)) {
    return reinterpret_cast<const T*>(stored);
  }
  room.resize(count);
  convert(type, stored, std::span(room));
  return room.data();
}

// Integers are subtracted as integers, so that large ones stay exact.
template <class Number, class Difference>
void subtract(ElementType type, const std::byte* client, const std::byte* global,
              std::vector<Difference>& result) {
  thread_local std::vector<Number> rooms[2];
  const Number* own = as_numbers(type, client, std::ssize(result), rooms[0]);
  if (global == nullptr) return static_cast<void>(std::copy_n(own, result.size(), result.begin()));
  const Number* shared = as_numbers(type, global, std::ssize(result), rooms[1]);
  for (size_t i = 0; i < result.size(); ++i) {
    if constexpr (std::is_integral_v<Number>) {
      result[i] = static_cast<double>(
          static_cast<int64_t>(static_cast<uint64_t>(own[i]) - static_cast<uint64_t>(shared[i])));
    } else {
      result[i] = own[i] - shared[i];
    }
  }
}

// An infinity less itself is a NaN, whether Covey subtracts or the client has.
template <class Real>
void clear_masked(ElementType type, const std::byte* global, std::vector<Real>& differences) {
  std::vector<Real> room;
  const Real* shared = as_numbers(type, global, std::ssize(differences), room);
  for (size_t i = 0; i < differences.size(); ++i) {
    if (std::isinf(shared[i]) && std::isnan(differences[i])) differences[i] = 0;
  }
}

// Why a tensor with these differences cannot be used. Empty if it can.
template <class Real>
std::string fault_in(const std::vector<Real>& differences, const std::string& name) {
  // Beyond this, a weighted sum could overflow, and then no one client could be named.
  constexpr float kLargestChange = 1e20F;
  int unsound = 0;
  for (const Real value : differences) unsound += std::abs(value) < kLargestChange ? 0 : 1;
  if (unsound == 0) return "";
  const bool is_finite = std::ranges::all_of(differences, [](Real value) { return std::isfinite(value); });
  return fmt::format("the update has {} in {}", is_finite ? "a change of over 1e20" : "a NaN or an infinity",
                     in_quotes(name));
}

}  // namespace covey
