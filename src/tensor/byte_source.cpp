#include "tensor/byte_source.h"

#include <zlib.h>

#include <algorithm>

#include "base/machine.h"
#include "base/units.h"

namespace covey {
namespace {

class GzipSource final : public ByteSource {
 public:
  explicit GzipSource(const Path& path)
      : ByteSource(path.string()),
        file_bytes_(require_readable(path)),
        file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw damaged("it cannot be opened");
    gzbuffer(file_.get(), 1 << 18);
  }

 private:
  size_t read_some(std::span<std::byte> target) override {
    const int count = gzread(file_.get(), target.data(), target.size());
    if (count < 0) throw damaged("its compressed data does not decode");
    return count;
  }

  int64_t size_bound() const override {
    return gzdirect(file_.get()) == 1 ? file_bytes_ : file_bytes_ * kBestDeflateRatio;
  }

  void verify_end() override {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code != Z_OK) throw damaged("it is truncated before its gzip checksum");
  }

  int64_t file_bytes_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Error ByteSource::damaged(const std::string& detail) const {
  return bad_input(fmt::format("{} is damaged: {}", name_, detail), "copy, download or save the file again");
}

std::string ByteSource::read_header(size_t count) {
  std::string header(count, '\0');
  if (read_some(std::as_writable_bytes(std::span(header))) != count) {
    throw damaged("it is truncated inside its header");
  }
  return header;
}

std::string ByteSource::read_start(size_t most) {
  std::string start(most, '\0');
  start.resize(read_some(std::as_writable_bytes(std::span(start))));
  return start;
}

std::string ByteSource::read_rest() {
  std::string bytes;
  for (std::string piece; !(piece = read_start(kMiB)).empty(); bytes += piece) {
    if (bytes.size() + piece.size() <= bytes.capacity()) continue;
    // Room for it to grow, and for what is made of it.
    require_memory(3.0 * static_cast<double>(bytes.size()), name_, "use less data, or save it as an .npz");
  }
  verify_end();
  return bytes;
}

Array ByteSource::read_array(ElementType type, const Shape& shape) {
  const int64_t claimed = element_count(shape, type.bytes);
  const std::string claim =
      fmt::format("its header claims {} values of shape {}, which take {}", to_string(type), to_string(shape),
                  claimed == INT64_MAX ? "over 2^63 bytes" : format_count(claimed, "byte"));
  if (claimed > size_bound()) {
    throw damaged(fmt::format("{}, but the file holds at most {}; it is truncated, or the header is wrong",
                              claim, format_count(size_bound(), "byte")));
  }
  require_room(static_cast<double>(claimed), name_, "use fewer examples, or store images as uint8");

  // Pages are touched only as data arrives, so a false claim costs no memory.
  Array array{name_, type, shape, {}};
  array.bytes.reserve(claimed);
  while (std::ssize(array.bytes) < claimed) {
    const size_t held = array.bytes.size();
    array.bytes.resize(std::min<int64_t>(claimed, std::ssize(array.bytes) + 4 * kMiB));
    const size_t arrived = read_some(std::span(array.bytes).subspan(held));
    if (held + arrived < array.bytes.size()) {
      throw damaged(
          fmt::format("{}, but it is truncated after {}", claim, format_count(held + arrived, "byte")));
    }
  }
  std::byte extra{};
  if (read_some({&extra, 1}) != 0) throw damaged(claim + ", but more data follows them");
  verify_end();
  return array;
}

std::unique_ptr<ByteSource> open_file(const Path& path) {
  return std::make_unique<GzipSource>(path);
}

}  // namespace covey
