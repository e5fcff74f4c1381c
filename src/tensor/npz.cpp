#include "tensor/npz.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/npy.h"

namespace covey {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

NpzFile::NpzFile(Path path) : archive_(std::move(path), "stack the examples into one array before saving") {
  for (const std::string& member : archive_.names()) {
    if (member.ends_with(".pkl")) {
      throw bad_input(fmt::format("{} holds pickled Python objects, which can run code when loaded",
                                  archive_.path().string()),
                      "save arrays with numpy.savez, or weights with safetensors.torch.save_file");
    }
    if (member.ends_with(kSuffix)) names_.push_back(member.substr(0, member.size() - kSuffix.size()));
  }
}

bool NpzFile::has(const std::string& name) const {
  return archive_.has(name + std::string(kSuffix));
}

Array NpzFile::read(const std::string& name) {
  const std::string path = archive_.path().string();
  if (!has(name)) {
    const std::vector<std::string> first(names_.begin(),
                                         names_.begin() + std::min<ptrdiff_t>(std::ssize(names_), 12));
    throw bad_input(fmt::format("{} has no array named '{}'; it holds: {}", path, name,
                                first.empty() ? "nothing" : join(first)),
                    fmt::format("name the array when saving: numpy.savez(path, {}=...)", name));
  }
  return read_npy(*archive_.open(name + std::string(kSuffix), fmt::format("{} (array '{}')", path, name)));
}

}  // namespace covey
