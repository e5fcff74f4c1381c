#include "data/formats/unpack.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kPieceBytes = 1 << 16;
constexpr int64_t kLargestDictionary = 512 * kMiB;

// Data shrinks by tens of times, and a file of zeros by 7,000.
constexpr int64_t kBestRatio = 1000;

class LzmaDecoder {
 public:
  explicit LzmaDecoder(const Path& path) : name_(printable(path.string())), file_(path, std::ios::binary) {
    if (lzma_auto_decoder(&stream_, kLargestDictionary, LZMA_CONCATENATED) != LZMA_OK) throw std::bad_alloc();
  }
  LzmaDecoder(const LzmaDecoder&) = delete;
  LzmaDecoder& operator=(const LzmaDecoder&) = delete;
  ~LzmaDecoder() { lzma_end(&stream_); }

  // Empty at the end.
  std::string_view next() {
    stream_.next_out = reinterpret_cast<uint8_t*>(output_.data());
    stream_.avail_out = output_.size();
    while (stream_.avail_out > 0 && status_ == LZMA_OK) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<const uint8_t*>(input_.data());
        stream_.avail_in = file_.read(input_.data(), std::ssize(input_)).gcount();
      }
      status_ = lzma_code(&stream_, file_ ? LZMA_RUN : LZMA_FINISH);
    }
    if (status_ == LZMA_BUF_ERROR) throw damaged("it is truncated");
    if (status_ == LZMA_MEMLIMIT_ERROR) {
      throw damaged("it asks for a dictionary over " + format_bytes(kLargestDictionary));
    }
    if (status_ != LZMA_OK && status_ != LZMA_STREAM_END) {
      throw damaged("its compressed data does not decode");
    }
    return {output_.data(), output_.size() - stream_.avail_out};
  }

  Error damaged(const std::string& detail) const {
    return bad_input(fmt::format("{} is damaged near byte {}: {}", name_, stream_.total_in, detail),
                     "copy or download the file again");
  }

 private:
  std::string name_;
  std::ifstream file_;
  std::string input_ = std::string(kPieceBytes, '\0');
  std::string output_ = std::string(kPieceBytes, '\0');
  lzma_stream stream_ = LZMA_STREAM_INIT;
  lzma_ret status_ = LZMA_OK;
};

Path temporary_folder() {
  const char* stated = std::getenv("TMPDIR");
  return stated != nullptr && *stated != '\0' ? stated : "/tmp";
}

Error cannot_unpack(const Path& path, const std::string& reason) {
  return bad_input(fmt::format("cannot unpack {} in {}: {}", printable(path.string()),
                               printable(temporary_folder().string()), reason),
                   "set TMPDIR to a folder with room, or unpack the file yourself with xz -dk");
}

}  // namespace

bool is_xz_or_lzma(std::string_view start) {
  return start.starts_with(
             "\xfd"
             "7zXZ\0"sv) ||
         start.starts_with("\x5d\0\0"sv);
}

Unpacked unpack(const Path& path, const std::function<int64_t(std::string_view start)>& size_from) {
  LzmaDecoder decoder(path);
  std::string_view piece = decoder.next();
  const int64_t size = size_from(piece);
  if (size > std::max(16 * kMiB, require_readable(path) * kBestRatio)) {
    throw bad_input(fmt::format("{} claims to unpack to {}, over {} times its size", printable(path.string()),
                                format_bytes(size), kBestRatio),
                    "download it again or, if you trust it, unpack it yourself with xz -dk");
  }
  std::error_code unknown;
  const uintmax_t room = std::filesystem::space(temporary_folder(), unknown).available;
  if (static_cast<uintmax_t>(size) > room) {
    throw cannot_unpack(path,
                        fmt::format("it needs {}, and {} is free", format_bytes(size), format_bytes(room)));
  }
  if (size > 256 * kMiB) {
    log::note(fmt::format("unpacking {} to {}; xz -dk would do that once for all runs",
                          printable(path.string()), format_bytes(size)));
  }

  const auto system_error = [&] { return cannot_unpack(path, std::generic_category().message(errno)); };
  std::string name = temporary_folder() / "covey-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw system_error();
  unlink(name.c_str());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "w+"), fclose);
  if (!file) throw system_error();
  int64_t written = 0;
  for (; !piece.empty() && written <= size; piece = decoder.next()) {
    if (fwrite(piece.data(), piece.size(), 1, file.get()) != 1) throw system_error();
    written += std::ssize(piece);
  }
  if (written != size) {
    throw decoder.damaged(fmt::format("it holds {} than the {} that its header claims",
                                      written < size ? "less" : "more", format_count(size, "byte")));
  }
  if (fflush(file.get()) != 0) throw system_error();
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (memory == MAP_FAILED) throw system_error();
  return {{memory, [size](void* start) { munmap(start, size); }}, size};
}

}  // namespace covey
