#include "tensor/stored_tensors.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "base/portable.h"
#include "base/text.h"

namespace covey {
namespace {

constexpr int64_t kPackedAlignment = 16;
constexpr int64_t kPieceBytes = 1 << 18;
constexpr int64_t kBeyondAnySize = int64_t{1} << 60;

int64_t end_when_packed(const TensorInfo& tensor, int64_t earlier_end) {
  return std::min(kBeyondAnySize,
                  round_up(earlier_end, kPackedAlignment) + std::min(kBeyondAnySize, tensor.byte_count()));
}

}  // namespace

void read_part(const StoredTensors& stored, const TensorInfo& tensor, int64_t skipped,
               std::span<std::byte> target) {
  if (read_at(stored.descriptor, tensor.offset + skipped, target)) return;
  throw failure(fmt::format("the bytes of {} are missing from an update", in_quotes(tensor.name)),
                "a worker must write all of its reply before it sends it, and leave it alone afterwards");
}

std::vector<TensorInfo> packed(std::vector<TensorInfo> tensors, int64_t start) {
  int64_t end = 0;
  for (TensorInfo& tensor : tensors) {
    tensor.offset = start + round_up(end, kPackedAlignment);
    end = end_when_packed(tensor, end);
  }
  return tensors;
}

int64_t packed_size(const std::vector<TensorInfo>& tensors) {
  int64_t end = 0;
  for (const TensorInfo& tensor : tensors) end = end_when_packed(tensor, end);
  return end;
}

bool read_packed(const StoredTensors& stored, int64_t piece_bytes,
                 const std::function<bool(std::string&)>& take, int64_t skipped) {
  const int64_t total = packed_size(stored.tensors);
  auto tensor = stored.tensors.begin();
  int64_t earlier_end = 0;
  std::string piece;
  for (int64_t start = skipped; start < total; start += piece_bytes) {
    const int64_t end = std::min(total, start + piece_bytes);
    piece.resize(end - start);
    const auto part = [&](int64_t from, int64_t until) {
      from = std::clamp(from, start, end);
      return std::as_writable_bytes(std::span(piece))
          .subspan(from - start, std::clamp(until, from, end) - from);
    };
    for (; tensor != stored.tensors.end(); ++tensor) {
      const int64_t first = round_up(earlier_end, kPackedAlignment);
      const int64_t own_end = first + tensor->byte_count();
      std::ranges::fill(part(earlier_end, first), std::byte{0});
      read_part(stored, *tensor, std::max<int64_t>(0, start - first), part(first, own_end));
      if (own_end > end) break;
      earlier_end = own_end;
    }
    if (!take(piece)) return false;
  }
  return true;
}

uint64_t checksum_of_stored(const StoredTensors& stored) {
  RunningChecksum sum;
  read_packed(stored, kPieceBytes, [&](std::string& piece) {
    sum.add(piece);
    return true;
  });
  return sum.value();
}

StoredTensors copy_packed(const StoredTensors& stored, int descriptor) {
  int64_t offset = 0;
  read_packed(stored, kPieceBytes, [&](std::string& piece) {
    write_at(descriptor, std::exchange(offset, offset + std::ssize(piece)), std::as_bytes(std::span(piece)),
             "store the weights");
    return true;
  });
  return {descriptor, packed(stored.tensors), stored.is_difference};
}

Tensors load(const StoredTensors& stored) {
  Tensors result;
  result.reserve(stored.tensors);
  for (const TensorInfo& tensor : stored.tensors) {
    read_part(stored, tensor, 0, result.add(tensor.name, tensor.type, tensor.shape));
  }
  return result;
}

StoredTensors store(const Tensors& tensors, int descriptor) {
  write_at(descriptor, 0, tensors.bytes(), "store the weights");
  return {descriptor, tensors.entries()};
}

void overwrite(const StoredTensors& stored, const Tensors& part) {
  for (const TensorInfo& tensor : stored.tensors) {
    if (const TensorInfo* found = part.find(tensor.name))
      write_at(stored.descriptor, tensor.offset, part.bytes(*found), "store the weights");
  }
}

std::string first_difference(const std::vector<TensorInfo>& found, const std::vector<TensorInfo>& model,
                             const std::string& what) {
  std::map<std::string_view, const TensorInfo*> unmatched;
  for (const TensorInfo& tensor : model) unmatched[tensor.name] = &tensor;
  for (const TensorInfo& tensor : found) {
    const auto entry = unmatched.extract(tensor.name);
    if (entry.empty()) return fmt::format("{} has the extra tensor {}", what, in_quotes(tensor.name));
    const TensorInfo& wanted = *entry.mapped();
    if (tensor.shape == wanted.shape && tensor.type == wanted.type) continue;
    return fmt::format("{}'s {} is {} of shape {}, and the model's is {} of shape {}", what,
                       in_quotes(tensor.name), to_string(tensor.type), to_string(tensor.shape),
                       to_string(wanted.type), to_string(wanted.shape));
  }
  for (const TensorInfo& tensor : model) {
    if (unmatched.contains(tensor.name)) {
      return fmt::format("{} has no tensor {}", what, in_quotes(tensor.name));
    }
  }
  return "";
}

}  // namespace covey
