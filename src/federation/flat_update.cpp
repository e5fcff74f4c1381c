#include "federation/flat_update.h"

#include <array>
#include <bit>
#include <numeric>

#include "federation/differences.h"

namespace covey {
namespace {

using TensorsByName = std::map<std::string_view, const TensorInfo*>;

TensorsByName by_name(const std::vector<TensorInfo>& tensors) {
  TensorsByName found;
  for (const TensorInfo& tensor : tensors) found[tensor.name] = &tensor;
  return found;
}

// In lanes, so that it is done in vectors.
double sum_of_squares(std::span<const float> values) {
  std::array<double, 8> lanes{};
  size_t at = 0;
  for (; at + lanes.size() <= values.size(); at += lanes.size()) {
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      lanes[lane] += double{values[at + lane]} * values[at + lane];
  }
  for (; at < values.size(); ++at) lanes[0] += double{values[at]} * values[at];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

float peak_of(std::span<const float> values) {
  // The bits of a float's size are in the order of the sizes.
  int32_t peak = 0;
  for (const float value : values) peak = std::max(peak, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(peak);
}

class TensorReader {
 public:
  TensorReader(const StoredTensors& update, const StoredTensors& model) : update_(update), model_(model) {}

  // Returns any fault.
  std::string read(const TensorInfo& own, const TensorInfo& global, std::span<float> out) {
    std::string fault;
    for_each_piece(global, [&](int64_t first, int64_t count) {
      const ElementType type = global.type;
      read_part(update_, own, first * type.bytes, std::span(own_bytes_).first(count * type.bytes));
      read_part(model_, global, first * type.bytes, std::span(global_bytes_).first(count * type.bytes));
      subtract_piece(type, count);
      if (fault.empty()) fault = fault_in(narrow_, global.name);
      std::ranges::copy(narrow_, out.begin() + first);
    });
    return fault;
  }

  double model_squares() const { return model_squares_; }

 private:
  void subtract_piece(ElementType type, int64_t count) {
    const std::byte* origin = update_.is_difference ? nullptr : global_bytes_.data();
    narrow_.resize(count);
    if (is_narrow(type)) {
      subtract<float>(type, own_bytes_.data(), origin, narrow_);
    } else {
      wide_.resize(count);
      (type.is_real() ? subtract<double, double> : subtract<int64_t, double>)(type, own_bytes_.data(), origin,
                                                                              wide_);
      std::ranges::transform(wide_, narrow_.begin(), [](double value) {
        return static_cast<float>(std::isinf(value) ? value : std::clamp(value, -1e30, 1e30));
      });
    }
    if (!type.is_real()) return;
    const double squares =
        sum_of_squares({as_numbers(type, global_bytes_.data(), count, room_), size_t(count)});
    if (std::isfinite(squares)) {
      model_squares_ += squares;
    } else {
      clear_masked(type, global_bytes_.data(), narrow_);
    }
  }

  const StoredTensors& update_;
  const StoredTensors& model_;
  std::vector<std::byte> own_bytes_ = std::vector<std::byte>(kPieceElements * sizeof(double));
  std::vector<std::byte> global_bytes_ = own_bytes_;
  std::vector<float> narrow_;
  std::vector<float> room_;
  std::vector<double> wide_;
  double model_squares_ = 0;
};

}  // namespace

std::string FlatUpdate::read(const StoredTensors* update, const StoredTensors& model,
                             const std::vector<std::string>& names) {
  TensorsByName unused = by_name(model.tensors);
  std::vector<TensorInfo> wanted;
  tensors.clear();
  int64_t total = 0;
  for (const std::string& name : names) {
    const auto entry = unused.extract(name);
    if (entry.empty()) {
      throw bad_input(fmt::format("the tensor {} is asked for twice, or is not the model's", in_quotes(name)),
                      "check that both sides run a released Covey");
    }
    tensors.push_back({total, element_count(wanted.emplace_back(*entry.mapped()).shape)});
    total += tensors.back().count;
  }
  values.resize(total);
  std::string fault;
  if (update != nullptr) {
    std::vector<TensorInfo> given = update->tensors;
    std::erase_if(given, [&](const TensorInfo& tensor) { return unused.contains(tensor.name); });
    fault = first_difference(given, wanted, "the update");
    const TensorsByName own = by_name(given);
    TensorReader reader(*update, model);
    for (size_t index = 0; index < wanted.size() && fault.empty(); ++index) {
      Span& tensor = tensors[index];
      fault = reader.read(*own.at(names[index]), wanted[index],
                          std::span(values).subspan(tensor.first, tensor.count));
      tensor.peak = peak_of(of(tensor));
    }
    model_norm = std::sqrt(reader.model_squares());
  }
  if (update == nullptr || !fault.empty()) {
    std::ranges::fill(values, 0.0F);
    for (Span& tensor : tensors) tensor.peak = 0;
  }
  norm = std::sqrt(sum_of_squares(values));
  return fault;
}

}  // namespace covey
