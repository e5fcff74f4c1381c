#include "federation/codecs/encoding.h"

#include <numeric>

#include "base/descriptor.h"
#include "base/portable.h"
#include "federation/differences.h"

namespace covey {
namespace {

// Each has a scale of its own, so that one large change does not flatten a whole tensor.
constexpr int64_t kQuantisedBlock = 256;
constexpr float kLargestCode = 127;

constexpr ElementType kCodeType{ElementType::Kind::Signed, 1};
constexpr ElementType kPlaceType{ElementType::Kind::Unsigned, 4};

template <class T>
std::span<T> values_of(Tensors& tensors, const char* name) {
  const std::span<std::byte> bytes = tensors.writable_bytes(tensors.at(name));
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

std::vector<TensorInfo> tensors_named(const std::vector<std::string>& names,
                                      const std::vector<TensorInfo>& model) {
  std::map<std::string_view, const TensorInfo*> by_name;
  for (const TensorInfo& tensor : model) by_name[tensor.name] = &tensor;
  std::vector<TensorInfo> found(names.size());
  std::ranges::transform(names, found.begin(), [&](const std::string& name) { return *by_name.at(name); });
  return found;
}

int64_t weights_in(const std::vector<TensorInfo>& tensors) {
  int64_t count = 0;
  for (const TensorInfo& tensor : tensors) count += element_count(tensor.shape);
  return count;
}

std::vector<TensorInfo> layout_for(const Compression& compression, int64_t compressed, int64_t whole) {
  std::vector<TensorInfo> layout{{"whole", kFloat32, {whole}}};
  if (compression.top > 0) {
    if (compressed > UINT32_MAX)
      throw bad_input("compress.top: the model has over 2^32 weights", "use `bits`");
    const auto kept = static_cast<int64_t>(std::ceil(compression.top * static_cast<double>(compressed)));
    layout.insert(layout.end(), {{"places", kPlaceType, {kept}}, {"values", kFloat32, {kept}}});
  } else {
    layout.insert(layout.end(), {{"codes", kCodeType, {compressed}},
                                 {"scales", kFloat32, {ceil_div(compressed, kQuantisedBlock)}}});
  }
  return layout;
}

void quantise(std::span<const float> values, Tensors& sent) {
  const std::span<int8_t> codes = values_of<int8_t>(sent, "codes");
  for (int64_t first = 0; float& scale : values_of<float>(sent, "scales")) {
    const std::span<const float> block =
        values.subspan(first, std::min(kQuantisedBlock, std::ssize(values) - first));
    float peak = 0;
    for (const float value : block) peak = std::max(peak, std::abs(value));
    scale = std::isnormal(peak / kLargestCode) ? peak / kLargestCode : 0;
    for (const float value : block)
      codes[first++] = static_cast<int8_t>(scale > 0 ? std::lrint(value / scale) : 0);
  }
}

void keep_largest(std::span<const float> values, std::vector<float>& residual, Tensors& sent) {
  if (residual.size() != values.size()) residual.assign(values.size(), 0);
  std::ranges::transform(residual, values, residual.begin(), std::plus());
  const std::span<uint32_t> places = values_of<uint32_t>(sent, "places");
  if (places.empty()) return;
  std::vector<float> sizes(residual.size());
  std::ranges::transform(residual, sizes.begin(), [](float value) { return std::abs(value); });
  std::ranges::nth_element(sizes, sizes.begin() + std::ssize(places) - 1, std::greater());
  const float least = sizes[places.size() - 1];
  // Of those that tie for the last places, the first are sent.
  int64_t ties = std::count(sizes.begin(), sizes.begin() + std::ssize(places), least);
  const std::span<float> kept = values_of<float>(sent, "values");
  for (size_t at = 0, next = 0; next < places.size(); ++at) {
    if (std::abs(residual[at]) < least || (std::abs(residual[at]) == least && ties-- <= 0)) continue;
    places[next] = static_cast<uint32_t>(at);
    kept[next++] = std::exchange(residual[at], 0);
  }
}

// Hands out the differences in order, the compressed ones first.
class Expander {
 public:
  Expander(const StoredTensors& sent, int64_t compressed) : sent_(load(sent)), compressed_(compressed) {
    if (sent_.find("places") == nullptr) return;
    places_ = values_of<uint32_t>(sent_, "places");
    kept_ = values_of<float>(sent_, "values");
  }

  bool has_places_in_order() const {
    return std::ranges::adjacent_find(places_, std::greater_equal()) == places_.end() &&
           (places_.empty() || places_.back() < compressed_);
  }

  // No piece has both compressed and whole ones.
  void fill(std::span<float> piece) {
    const int64_t first = std::exchange(next_, next_ + std::ssize(piece));
    if (first >= compressed_) {
      std::ranges::copy(values_of<float>(sent_, "whole").subspan(first - compressed_, piece.size()),
                        piece.begin());
    } else if (sent_.find("codes") != nullptr) {
      const std::span<const int8_t> codes = values_of<int8_t>(sent_, "codes");
      const std::span<const float> scales = values_of<float>(sent_, "scales");
      for (int64_t at = first; at < next_; ++at)
        piece[at - first] = static_cast<float>(codes[at]) * scales[at / kQuantisedBlock];
    } else {
      std::ranges::fill(piece, 0.0F);
      for (; taken_ < places_.size() && places_[taken_] < next_; ++taken_)
        piece[places_[taken_] - first] = kept_[taken_];
    }
  }

 private:
  Tensors sent_;
  int64_t compressed_;
  std::span<const uint32_t> places_;
  std::span<const float> kept_;
  size_t taken_ = 0;
  int64_t next_ = 0;
};

}  // namespace

std::vector<std::string> UpdateEncoding::names() const {
  std::vector<std::string> all = compressed;
  all.insert(all.end(), whole.begin(), whole.end());
  return all;
}

std::vector<TensorInfo> encoded_layout(const UpdateEncoding& encoding, const std::vector<TensorInfo>& model) {
  return layout_for(encoding.compression, weights_in(tensors_named(encoding.compressed, model)),
                    weights_in(tensors_named(encoding.whole, model)));
}

Tensors encode_update(const UpdateEncoding& encoding, const FlatUpdate& update,
                      std::vector<float>& residual) {
  const std::span<const float> values = update.values;
  const int64_t compressed =
      encoding.whole.empty() ? std::ssize(values) : update.tensors[encoding.compressed.size()].first;
  Tensors sent;
  for (const TensorInfo& tensor :
       layout_for(encoding.compression, compressed, std::ssize(values) - compressed))
    sent.add(tensor.name, tensor.type, tensor.shape);
  std::ranges::copy(values.subspan(compressed), values_of<float>(sent, "whole").begin());
  encoding.compression.top > 0 ? keep_largest(values.first(compressed), residual, sent)
                               : quantise(values.first(compressed), sent);
  return sent;
}

std::string decode_update(const UpdateEncoding& encoding, const std::vector<TensorInfo>& model,
                          const StoredTensors& sent, int file, StoredTensors& differences) {
  std::vector<TensorInfo> tensors = tensors_named(encoding.names(), model);
  for (TensorInfo& tensor : tensors) tensor.type = is_narrow(tensor.type) ? kFloat32 : kFloat64;
  differences = {file, packed(std::move(tensors)), true};
  Expander expander(sent, weights_in(tensors_named(encoding.compressed, model)));
  if (!expander.has_places_in_order()) return "the update's places are out of order";
  std::string fault;
  std::vector<float> piece;
  std::vector<double> wide;
  for (const TensorInfo& tensor : differences.tensors) {
    for_each_piece(tensor, [&](int64_t first, int64_t count) {
      piece.resize(count);
      expander.fill(piece);
      if (fault.empty()) fault = fault_in(piece, tensor.name);
      if (tensor.type == kFloat64) wide.assign(piece.begin(), piece.end());
      write_at(file, tensor.offset + first * tensor.type.bytes,
               tensor.type == kFloat64 ? std::as_bytes(std::span(wide)) : std::as_bytes(std::span(piece)),
               "decode an update");
    });
  }
  return fault;
}

}  // namespace covey
