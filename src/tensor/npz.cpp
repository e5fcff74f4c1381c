#include "tensor/npz.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/text.h"
#include "tensor/npy.h"

namespace covey {
namespace {

constexpr size_t kMostMembers = 10000;
constexpr std::string_view kSuffix = ".npy";

class MemberSource final : public ByteSource {
 public:
  MemberSource(std::string name, unzFile archive, const std::string& member, int64_t archive_bytes)
      : ByteSource(std::move(name)), archive_(archive) {
    unz_file_info64 facts{};
    if (unzLocateFile(archive, member.c_str(), 1) != UNZ_OK ||
        unzGetCurrentFileInfo64(archive, &facts, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK ||
        unzOpenCurrentFile(archive) != UNZ_OK) {
      throw damaged("its zip entry cannot be opened");
    }
    const int64_t ratio = facts.compression_method == 0 ? 1 : kBestDeflateRatio;
    size_bound_ = static_cast<int64_t>(std::min<uint64_t>(facts.uncompressed_size, archive_bytes * ratio));
  }

 private:
  size_t read_some(std::span<std::byte> target) override {
    const int count = unzReadCurrentFile(archive_, target.data(), target.size());
    if (count < 0) throw damaged("its compressed data does not decode");
    return count;
  }

  int64_t size_bound() const override { return size_bound_; }

  void verify_end() override {
    if (unzCloseCurrentFile(archive_) != UNZ_OK) throw damaged("its zip checksum does not match");
  }

  unzFile archive_;
  int64_t size_bound_ = 0;
};

}  // namespace

bool is_zip(const Path& path) {
  require_readable(path);
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "PK\3\4" || start == "PK\5\6";
}

NpzFile::NpzFile(Path path)
    : path_(std::move(path)),
      file_bytes_(require_readable(path_)),
      archive_(unzOpen64(path_.c_str()), unzClose) {
  if (!archive_) {
    throw bad_input(
        fmt::format("{} is damaged: it is truncated, or its zip directory is missing", path_.string()),
        "copy, download or save the file again");
  }
  size_t members = 0;
  for (int status = unzGoToFirstFile(archive_.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive_.get())) {
    std::array<char, 1024> buffer{};
    unzGetCurrentFileInfo64(archive_.get(), nullptr, buffer.data(), buffer.size() - 1, nullptr, 0, nullptr,
                            0);
    const std::string_view member = buffer.data();
    if (member.ends_with(".pkl")) {
      throw bad_input(
          fmt::format("{} holds pickled Python objects, which can run code when loaded", path_.string()),
          "save arrays with numpy.savez, or weights with safetensors.torch.save_file");
    }
    if (++members > kMostMembers) {
      throw bad_input(fmt::format("{} has more than {} members", path_.string(), kMostMembers),
                      "stack the examples into one array before saving");
    }
    if (member.ends_with(kSuffix)) names_.emplace_back(member.substr(0, member.size() - kSuffix.size()));
  }
}

bool NpzFile::has(const std::string& name) const {
  return std::ranges::find(names_, name) != names_.end();
}

Array NpzFile::read(const std::string& name) {
  if (!has(name)) {
    const std::vector<std::string> first(names_.begin(),
                                         names_.begin() + std::min<ptrdiff_t>(std::ssize(names_), 12));
    throw bad_input(fmt::format("{} has no array named '{}'; it holds: {}", path_.string(), name,
                                first.empty() ? "nothing" : join(first)),
                    fmt::format("name the array when saving: numpy.savez(path, {}=...)", name));
  }
  MemberSource source(fmt::format("{} (array '{}')", path_.string(), name), archive_.get(),
                      name + std::string(kSuffix), file_bytes_);
  return read_npy(source);
}

}  // namespace covey
