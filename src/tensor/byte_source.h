// Streams of bytes for the array readers, which never trust a size that a header states.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "tensor/array.h"

namespace covey {

// Deflate cannot shrink data by more than this factor.
constexpr int64_t kBestDeflateRatio = 1032;

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  const std::string& name() const { return name_; }

  // Reads exactly `count` bytes of a header.
  std::string read_header(size_t count);

  // Up to `most` bytes, or all that is left.
  std::string read_start(size_t most);
  std::string read_rest();

  // Reads the array that a header described, which must be all that is left.
  Array read_array(ElementType type, const Shape& shape);

  Error damaged(const std::string& detail) const;

 protected:
  explicit ByteSource(std::string name) : name_(std::move(name)) {}

  // Fills `target`, or less of it at the end of the stream. Returns the bytes read.
  virtual size_t read_some(std::span<std::byte> target) = 0;

  // The most that the whole stream could hold.
  virtual int64_t size_bound() const = 0;

  // Throws if the stream's own checksum is wrong or missing.
  virtual void verify_end() = 0;

 private:
  std::string name_;
};

// A plain or gzipped file, told apart by content.
std::unique_ptr<ByteSource> open_file(const Path& path);

}  // namespace covey
