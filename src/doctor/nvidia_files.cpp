#include "doctor/nvidia_files.h"

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {
namespace {

struct Part {
  const char* library;
  const char* wheel;
  const char* symbols;
};

// Of two that begin alike, the longer comes first.
constexpr Part kParts[] = {{"libcudart", "cuda-runtime", "cuda"},
                           {"libcuda.", "driver", "\n"},
                           {"libcublasLt", "cublas", "cublasLt"},
                           {"libcublas.", "cublas", "cublas"},
                           {"libcudnn", "cudnn", "cudnn"},
                           {"libcufft", "cufft", "cufft"},
                           {"libcufile", "cufile", "cuFile"},
                           {"libcupti", "cuda-cupti", "cupti"},
                           {"libcurand", "curand", "curand"},
                           {"libcusolver", "cusolver", "cusolver"},
                           {"libcusparseLt", "cusparselt", "cusparseLt"},
                           {"libcusparse.", "cusparse", "cusparse"},
                           {"libnccl", "nccl", "nccl"},
                           {"libnvJitLink", "nvjitlink", "nvJitLink"},
                           {"libnvrtc", "cuda-nvrtc", "nvrtc"},
                           {"libnvshmem", "nvshmem", "nvshmem"},
                           {"libnvToolsExt", "nvtx", "nvtx"}};

}  // namespace

std::string plain_name(const Path& library) {
  constexpr size_t kDigits = 8;
  std::string name = library.filename();
  const size_t end = name.find(".so");
  if (end == std::string::npos || end <= kDigits) return name;
  const size_t mark = name.find_last_not_of("0123456789abcdef", end - 1);
  const bool has_hash = mark == end - kDigits - 1 && (name[mark] == '-' || name[mark] == '.');
  if (has_hash) name.erase(mark, end - mark);
  return name;
}

bool has_hashed_name(const Path& library) {
  return plain_name(library) != library.filename();
}

std::string stem_of(const Path& library) {
  const std::string name = plain_name(library);
  return name.substr(0, name.find(".so"));
}

std::string part_of(const Path& library) {
  const std::string name = plain_name(library);
  const auto* part =
      std::ranges::find_if(kParts, [&](const Part& other) { return name.starts_with(other.library); });
  return part != std::end(kParts) ? part->wheel : "";
}

std::string library_of_symbol(const std::string& symbol) {
  const std::string name = symbol.starts_with("__") ? symbol.substr(2) : symbol;
  const auto* part =
      std::ranges::find_if(kParts, [&](const Part& other) { return name.starts_with(other.symbols); });
  return part != std::end(kParts) ? part->library : "";
}

std::vector<std::string> usual_libraries(const Version& cuda, const Version& cudnn) {
  const int major = cuda.part(0);
  // The numbers in their names follow CUDA's own only loosely.
  const std::string runtime = major >= 12   ? std::to_string(major)
                              : major == 11 ? "11.0"
                                            : cuda.minor_release().text;
  const int solver = major >= 13 ? 12 : major == 10 || cuda == Version{11, 0} ? 10 : 11;
  return {"libcudart.so." + runtime,
          "libcublasLt.so." + std::to_string(major),
          "libcublas.so." + std::to_string(major),
          "libcufft.so." + std::to_string(std::max(10, major - 1)),
          "libcusparse.so." + std::to_string(std::min(major, 12)),
          "libcusolver.so." + std::to_string(solver),
          "libcudnn.so." + std::to_string(cudnn ? cudnn.part(0) : 9)};
}

std::vector<const Distribution*> owners_of(const Facts& facts, const Path& file) {
  const std::optional<struct stat> status = facts.tree.status(file);
  if (!status) return {};
  const Path real = facts.tree.real(file).value();
  std::vector<const Distribution*> listing;
  std::vector<const Distribution*> of_its_size;
  for (const Distribution& wheel : facts.python.distributions) {
    for (const auto& [path, size] : wheel.libraries) {
      if (path.filename() != real.filename() || facts.tree.real(path) != real) continue;
      listing.push_back(&wheel);
      if (size == status->st_size) of_its_size.push_back(&wheel);
    }
    // Some installers keep no RECORD.
    const bool is_its_folder =
        wheel.libraries.empty() && wheel.name.starts_with("nvidia-" + part_of(file) + "-cu");
    if (is_its_folder &&
        facts.tree.real(wheel.site() / "nvidia") == real.parent_path().parent_path().parent_path()) {
      listing.push_back(&wheel);
    }
  }
  return of_its_size.empty() ? listing : of_its_size;
}

Version release_of(const Facts& facts, const Path& file) {
  const Path real = facts.tree.real(file).value_or(file);
  // Those two stay in the names of cudart and NVRTC through all the later releases of CUDA 11.
  if (Version suffix = Version::after(real.filename().string(), ".so.");
      suffix.parts.size() > 1 && suffix != Version{11, 0} && suffix != Version{11, 2}) {
    return suffix;
  }
  if (const auto owners = owners_of(facts, file); owners.size() == 1) {
    return Version::at_start(owners.front()->version);
  }
  if (part_of(file) != "cudnn") return {};
  const std::string header = facts.tree.text(real.parent_path() / "../include/cudnn_version.h");
  const auto defined = [&](const std::string& name) {
    return Version::after(header, "#define CUDNN_" + name).text;
  };
  return Version::at_start(defined("MAJOR") + "." + defined("MINOR") + "." + defined("PATCHLEVEL"));
}

int cuda_major_of(const Facts& facts, const Path& file) {
  if (const auto owners = owners_of(facts, file); owners.size() == 1 && owners.front()->cuda_major() > 0) {
    return owners.front()->cuda_major();
  }
  const std::string real = facts.tree.real(file).value_or(file);
  if (const Version folder = Version::after(real, "/nvidia/cu1"); folder) return 10 + folder.part(0);
  for (const Toolkit& toolkit : facts.host.toolkits) {
    // cuDNN and NCCL are not the toolkit's own, but are often copied into it.
    const bool is_own = part_of(file) != "cudnn" && part_of(file) != "nccl";
    if (is_own && real.starts_with(facts.tree.real(toolkit.folder).value().string() + "/")) {
      return toolkit.version.part(0);
    }
  }
  return 0;
}

std::vector<Path> wheel_copies(const Facts& facts, const std::string& pattern, int cuda_major) {
  std::vector<Path> copies;
  for (const Path& site : facts.python.sites) {
    for (const Path& part : facts.tree.list(site / "nvidia")) {
      for (const Path& file : facts.tree.list(part / "lib", pattern)) {
        if (const int own = cuda_major_of(facts, file); own == 0 || own == cuda_major) copies.push_back(file);
      }
    }
  }
  return copies;
}

std::vector<Path> all_copies(const Facts& facts, const std::string& name, int cuda_major) {
  std::vector<Path> folders{"/usr/lib/wsl/lib",
                            "/.singularity.d/libs",
                            "/run/opengl-driver/lib",
                            "/usr/local/nvidia/lib64",
                            "/usr/lib/aarch64-linux-gnu/nvidia",
                            "/usr/lib/aarch64-linux-gnu/tegra",
                            "/usr/lib/x86_64-linux-gnu/nvidia/current"};
  if (facts.python.kind == "conda") folders.push_back(facts.python.prefix / "lib");
  for (const Toolkit& toolkit : facts.host.toolkits) {
    folders.push_back(toolkit.folder / "lib64");
    for (const Path& target : facts.tree.list(toolkit.folder / "targets")) folders.push_back(target / "lib");
  }
  for (const std::string& folder : split(value_of(facts.environment, "LD_LIBRARY_PATH"), ':')) {
    folders.emplace_back(folder);
  }
  for (const auto* more : {&facts.libraries.configured_folders(), &SystemLibraries::default_folders()}) {
    folders.insert(folders.end(), more->begin(), more->end());
  }
  std::vector<Path> copies = wheel_copies(facts, name, cuda_major);
  for (const Path& folder : folders) {
    const Path file = folder / name;
    const auto is_same = [&](const Path& other) { return facts.tree.real(other) == facts.tree.real(file); };
    if (!folder.is_absolute() || !facts.tree.is_file(file) || std::ranges::any_of(copies, is_same)) continue;
    if (const int own = part_of(file) == "driver" ? 0 : cuda_major_of(facts, file);
        own == 0 || own == cuda_major) {
      copies.push_back(file);
    }
  }
  return copies;
}

std::vector<Path> renamed_copies(const Facts& facts, const std::string& name, int cuda_major,
                                 const Path& folder) {
  std::vector<Path> copies = facts.tree.list(folder, stem_of(name) + "*");
  std::ranges::copy(wheel_copies(facts, stem_of(name) + "*", cuda_major), std::back_inserter(copies));
  std::erase_if(copies, [&](const Path& file) {
    return file.filename() == name || !(plain_name(file) + ".").starts_with(name + ".") ||
           !facts.tree.is_file(file);
  });
  return copies;
}

}  // namespace covey::doctor
