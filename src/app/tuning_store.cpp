#include "app/tuning_store.h"

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/cuda/kernel_image.h"

namespace covey {
namespace {

constexpr int64_t kMostTuningBytes = 64 * kMiB;

cuda::TuningFile empty_file(cuda::CudaDevice& gpu) {
  // The slices of one card have its name, and fewer multiprocessors.
  const gpu::GpuInfo& info = gpu.stream().gpu();
  return {fmt::format("{}, {} multiprocessors", info.name, info.multiprocessors), cuda::kernel_build()};
}

bool suits(const cuda::TuningFile& file, cuda::CudaDevice& gpu) {
  const cuda::TuningFile own = empty_file(gpu);
  return file.card == own.card && file.build == own.build;
}

cuda::TuningFile read_tuning(const Path& path) {
  return cuda::TuningFile::parse(read_file(path, kMostTuningBytes), path.string());
}

// Empty for a user with no home.
std::optional<Path> kept_file(cuda::CudaDevice& gpu) {
  const Path cache = cache_folder();
  if (cache.empty()) return std::nullopt;
  cuda::TuningFile own = empty_file(gpu);
  std::ranges::replace_if(
      own.card, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return cache / "tuning" / fmt::format("{}-{}.json", own.card, own.build);
}

bool is_there(const std::optional<Path>& path) {
  std::error_code unreachable;
  return path && std::filesystem::exists(*path, unreachable);
}

std::string named_tuning() {
  return value_of(own_environment(), "COVEY_TUNING");
}

}  // namespace

void load_tuning(cuda::CudaDevice& gpu) {
  const std::string named = named_tuning();
  const std::optional<Path> kept = kept_file(gpu);
  if (named == "none" || (named.empty() && !is_there(kept))) return;
  const Path path = named.empty() ? kept.value() : Path(named);
  const cuda::TuningFile file = read_tuning(path);
  if (!suits(file, gpu)) {
    const cuda::TuningFile own = empty_file(gpu);
    throw bad_input(
        fmt::format("{} was tuned for {} (build {}), and this is {} (build {})", path.string(),
                    in_quotes(file.card), in_quotes(file.build), in_quotes(own.card), in_quotes(own.build)),
        "unset COVEY_TUNING, and run `covey tune` on this card");
  }
  gpu.target().tuning = file.choices;
}

Path keep_tuning(cuda::CudaDevice& gpu, const cuda::Tuning& tuning) {
  const std::optional<Path> path = kept_file(gpu);
  if (!path) throw bad_input("there is no folder to keep the tuning in", "set HOME or XDG_CACHE_HOME");
  make_folder(path->parent_path());
  // Another job may be tuned at the same time, on another card of the kind.
  const File lock(path->parent_path() / ".lock", File::Mode::Append);
  lock.lock();
  cuda::TuningFile file = is_there(path) ? read_tuning(*path) : empty_file(gpu);
  for (const auto& [product, by_clients] : tuning) {
    for (const auto& [clients, choice] : by_clients) file.choices[product][clients] = choice;
  }
  write_atomically(*path, file.text());
  return *path;
}

void load_recorded_tuning(cuda::CudaDevice& gpu, const Path& file) {
  if (!named_tuning().empty()) return;
  if (!is_there(file)) return gpu.target().tuning.clear();
  if (const cuda::TuningFile recorded = read_tuning(file); suits(recorded, gpu))
    gpu.target().tuning = recorded.choices;
}

std::string tuning_in_use(cuda::CudaDevice& gpu) {
  cuda::TuningFile file = empty_file(gpu);
  file.choices = gpu.tuning_in_use();
  return file.choices.empty() ? "" : file.text();
}

void adopt_tuning(cuda::CudaDevice& gpu, const std::string& text) {
  gpu.target().tuning.clear();
  if (text.empty()) return;
  if (const auto file = cuda::TuningFile::parse(text, "rank 0's tuning"); suits(file, gpu))
    gpu.target().tuning = file.choices;
}

}  // namespace covey
