#include "tensor/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/process.h"

namespace covey {
namespace {

constexpr size_t kMostMembers = 10000;

class MemberSource final : public ByteSource {
 public:
  MemberSource(std::string name, unzFile archive, const unz64_file_pos& place, int64_t size_bound)
      : ByteSource(std::move(name)), archive_(archive), size_bound_(size_bound) {
    if (unzGoToFilePos64(archive, &place) != UNZ_OK || unzOpenCurrentFile(archive) != UNZ_OK) {
      throw damaged("its zip entry cannot be opened");
    }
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
  int64_t size_bound_;
};

bool add_member(zipFile archive, const ZipMember& member) {
  constexpr size_t kLargestWrite = 1 << 30;
  const zip_fileinfo facts{{0, 0, 0, 1, 0, 1980}, 0, 0, 0};
  bool written = zipOpenNewFileInZip64(archive, member.name.c_str(), &facts, nullptr, 0, nullptr, 0, nullptr,
                                       member.is_compressed ? Z_DEFLATED : 0,
                                       member.is_compressed ? Z_DEFAULT_COMPRESSION : 0,
                                       member.bytes.size() >= UINT32_MAX ? 1 : 0) == ZIP_OK;
  for (size_t at = 0; written && at < member.bytes.size(); at += kLargestWrite) {
    written = zipWriteInFileInZip(archive, &member.bytes[at],
                                  std::min(kLargestWrite, member.bytes.size() - at)) == ZIP_OK;
  }
  return written && zipCloseFileInZip(archive) == ZIP_OK;
}

// No checksum covers the directory, but each member repeats its name before its data.
bool has_same_name_in_place(unzFile archive, std::ifstream& file, std::string_view name,
                            size_t stated_length) {
  if (unzOpenCurrentFile2(archive, nullptr, nullptr, 1) != UNZ_OK) return false;
  file.seekg(static_cast<std::streamoff>(unzGetCurrentFileZStreamPos64(archive) -
                                         unzGetLocalExtrafield(archive, nullptr, 0) - stated_length));
  unzCloseCurrentFile(archive);
  std::string repeated(stated_length, '\0');
  return file.read(repeated.data(), std::ssize(repeated)) && repeated == name;
}

}  // namespace

bool is_zip(const Path& path) {
  require_readable(path);
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "PK\3\4" || start == "PK\5\6";
}

void write_zip(const Path& path, const std::vector<ZipMember>& members) {
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  const bool written = archive != nullptr && std::ranges::all_of(members, [&](const ZipMember& member) {
                         return add_member(archive, member);
                       });
  if (zipClose(archive, nullptr) != ZIP_OK || !written) {
    throw failure(fmt::format("cannot write {}", path.string()), "free some space on that disk");
  }
}

std::string encode_zip(const std::vector<ZipMember>& members) {
  const TemporaryFolder folder;
  write_zip(folder.path() / "archive.zip", members);
  return read_file(folder.path() / "archive.zip");
}

ZipFile::ZipFile(Path path, const std::string& crowded_hint)
    : path_(std::move(path)),
      file_bytes_(require_readable(path_)),
      archive_(unzOpen64(path_.c_str()), unzClose) {
  if (!archive_) {
    throw bad_input(
        fmt::format("{} is damaged: it is truncated, or its zip directory is missing", path_.string()),
        "copy, download or save the file again");
  }
  std::ifstream file(path_, std::ios::binary);
  int status = unzGoToFirstFile(archive_.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(archive_.get())) {
    if (names_.size() == kMostMembers) {
      throw bad_input(fmt::format("{} has more than {} members", path_.string(), kMostMembers), crowded_hint);
    }
    std::array<char, 1024> name{};
    unz_file_info64 facts{};
    unz64_file_pos place{};
    unzGetCurrentFileInfo64(archive_.get(), &facts, name.data(), name.size() - 1, nullptr, 0, nullptr, 0);
    if ((facts.flag & 1) != 0 || (facts.compression_method != 0 && facts.compression_method != Z_DEFLATED)) {
      throw bad_input(fmt::format("{} is encrypted, or compressed otherwise than by deflate", path_.string()),
                      "unpack it, and save it again as a plain zip");
    }
    if (!has_same_name_in_place(archive_.get(), file, name.data(), facts.size_filename)) break;
    unzGetFilePos64(archive_.get(), &place);
    const auto size = static_cast<int64_t>(std::min<uint64_t>(facts.uncompressed_size, INT64_MAX));
    members_.try_emplace(
        names_.emplace_back(name.data()),
        Member{place.pos_in_zip_directory, place.num_of_file, size, facts.compression_method != 0});
  }
  unz_global_info64 whole{};
  unzGetGlobalInfo64(archive_.get(), &whole);
  if (status != UNZ_END_OF_LIST_OF_FILE && whole.number_entry > 0) {
    throw bad_input(fmt::format("{} is damaged: entry {} of its zip directory is wrong", path_.string(),
                                names_.size() + 1),
                    "copy, download or save the file again");
  }
}

std::unique_ptr<ByteSource> ZipFile::open(const std::string& name, std::string label) {
  const Member& member = members_.at(name);
  return std::make_unique<MemberSource>(
      std::move(label), archive_.get(), unz64_file_pos{member.position, member.number},
      std::min(member.size, file_bytes_ * (member.compressed ? kBestDeflateRatio : 1)));
}

}  // namespace covey
