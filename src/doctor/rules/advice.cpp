#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "doctor/link_folders.h"
#include "doctor/nvidia_files.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

// The newest CUDA that both the driver and the oldest GPU can run.
int usable_cuda_major(const Host& host) {
  const bool has_old_gpu = std::ranges::any_of(
      host.gpus, [](const gpu::GpuInfo& gpu) { return gpu.capability > 0 && gpu.capability < 75; });
  return host.driver && host.driver < least_driver_for(12)   ? 11
         : has_old_gpu || host.driver < least_driver_for(13) ? 12
                                                             : 13;
}

// Otherwise the folder may be on the path for something that the model knows nothing of.
bool holds_only_nvidias(const Tree& tree, const Path& folder) {
  return std::ranges::all_of(tree.list(folder, "*.so*"), [](const Path& file) {
    const std::string name = file.filename();
    return name.starts_with("libcu")
               ? !name.starts_with("libcurl")
               : name.starts_with("libnv") || name.starts_with("libnpp") || name.starts_with("libnccl");
  });
}

// No version is named, since not every one is on every index.
std::string install_torch(const Facts& facts) {
  const int major = usable_cuda_major(facts.host);
  const bool has_blackwell =
      std::ranges::any_of(facts.host.gpus, [](const gpu::GpuInfo& gpu) { return gpu.capability >= 100; });
  return fmt::format("{} install --force-reinstall torch --index-url https://download.pytorch.org/whl/{}",
                     facts.python.pip(),
                     major == 11     ? "cu118"
                     : major == 13   ? "cu130"
                     : has_blackwell ? "cu128"
                                     : "cu126");
}

}  // namespace

std::vector<Change> ways_round(const Startup& startup, const Path& bad, const std::vector<Path>& copies,
                               const Tree& tree) {
  std::vector<Change> ways;
  const auto prepend_copies = [&](bool of_wheels) {
    for (const Path& copy : copies) {
      const bool is_wheel = copy.parent_path().parent_path().parent_path().filename() == "nvidia";
      if (is_wheel == of_wheels && tree.real(copy) != tree.real(bad)) {
        ways.push_back({Change::Kind::Prepend, "LD_LIBRARY_PATH", copy.parent_path()});
      }
    }
  };
  // A wheel's folder holds nothing else. Putting a system folder first could hide other libraries.
  prepend_copies(true);
  for (const std::string& entry : bad.empty()
                                      ? std::vector<std::string>()
                                      : split(value_of(startup.environment, "LD_LIBRARY_PATH"), ':')) {
    if (tree.real(entry) == tree.real(bad.parent_path()) && holds_only_nvidias(tree, entry)) {
      ways.push_back({Change::Kind::Remove, "LD_LIBRARY_PATH", entry});
    }
  }
  const Loaded* file = startup.process.find(bad);
  if (file != nullptr && file->source == "LD_PRELOAD") {
    ways.push_back({Change::Kind::Remove, "LD_PRELOAD", file->names.front()});
  }
  prepend_copies(false);
  return ways;
}

Change give_name(const Facts& facts, const std::string& name, const Path& file) {
  Links links{{name, file}};
  // Its $ORIGIN is then the links' folder, where NVRTC looks for its builtins.
  for (const Path& other : facts.tree.list(file.parent_path(), stem_of(name) + "-builtins*.so*")) {
    links.emplace(plain_name(other), other);
  }
  return with_link_folder({Change::Kind::Prepend, "LD_LIBRARY_PATH", ""}, facts.links_home, links);
}

std::vector<std::string> evidence_of(const Loaded& file) {
  std::vector<std::string> evidence{file.path};
  if (file.real.filename() != file.path.filename()) evidence.push_back(file.real);
  if (file.source.starts_with("LD_")) evidence.push_back(file.source);
  return evidence;
}

std::string install_gpu_build(const Facts& facts, const Framework& framework) {
  const std::string pip = facts.python.pip();
  if (const std::optional<Jetson>& jetson = facts.host.jetson; jetson && jetson->release < Version{38}) {
    return fmt::format(
        "install NVIDIA's wheel for L4T {}, from developer.download.nvidia.com/compute/redist/jp: {} install "
        "--force-reinstall --no-deps WHEEL; "
        "from then on, install what depends on it with --no-deps",
        jetson->release.text, pip);
  }
  if (framework.is_from_conda) {
    return fmt::format("CONDA_OVERRIDE_CUDA={} conda install --prefix {} -c conda-forge '{}=*=cuda*'",
                       usable_cuda_major(facts.host) == 11 ? "11.8" : "12.9",
                       shell_word(facts.python.prefix.string()),
                       framework.kind == Framework::Kind::PyTorch ? "pytorch"
                       : framework.module == "jax"                ? "jaxlib"
                                                                  : "tensorflow");
  }
  if (framework.kind == Framework::Kind::PyTorch) return install_torch(facts);
  if (framework.kind == Framework::Kind::Jax) {
    return fmt::format("{} install --upgrade 'jax[cuda{}]'", pip,
                       std::max(12, usable_cuda_major(facts.host)));
  }
  const std::string removal =
      facts.python.find("tensorflow-cpu") != nullptr ? pip + " uninstall tensorflow-cpu && " : "";
  return fmt::format("{}{} install --force-reinstall 'tensorflow[and-cuda]{}'", removal, pip,
                     usable_cuda_major(facts.host) == 11 ? "==2.14.*" : "");
}

std::string install_libraries(const Facts& facts, const Framework& framework, const std::string& part) {
  if (facts.host.jetson) {
    return "sudo apt install nvidia-jetpack, of the release that this build was made for";
  }
  const auto least = framework.least.find(part);
  const bool has_least = least != framework.least.end() && least->second;
  if (!framework.needs_wheels && framework.cuda < Version{12} && !part.empty()) {
    return fmt::format("install {}{} for CUDA {}", part,
                       has_least ? " " + least->second.text + " or later" : "", framework.cuda.text);
  }
  const std::string start = facts.python.pip() + " install ";
  if (!part.empty()) {
    const bool has_suffix = framework.cuda < Version{13} || part == "cudnn" || part == "nccl";
    return fmt::format("{}--force-reinstall --no-deps 'nvidia-{}{}{}'", start, part,
                       has_suffix ? fmt::format("-cu{}", framework.cuda.part(0)) : "",
                       !has_least ? ""
                       : framework.kind == Framework::Kind::PyTorch
                           ? "==" + least->second.text
                           : fmt::format(">={},<{}", least->second.text, least->second.part(0) + 1));
  }
  const std::string release = framework.version ? "==" + framework.version.text : "";
  if (framework.kind == Framework::Kind::Jax) {
    return fmt::format("{}'jax[cuda{}]{}'", start, framework.cuda.part(0), release);
  }
  // With PyTorch itself in place, this adds only the wheels that it lacks.
  if (framework.kind == Framework::Kind::PyTorch) {
    return framework.needs_wheels ? fmt::format("{}'torch{}'", start, release)
                                  : install_gpu_build(facts, framework);
  }
  if (framework.version < Version{2, 14}) {
    return fmt::format("install CUDA {} and its cuDNN, or {}--upgrade 'tensorflow[and-cuda]'",
                       framework.cuda.text, start);
  }
  const bool has_newer_wheels =
      std::ranges::any_of(facts.python.distributions, [&](const Distribution& wheel) {
        return wheel.name.starts_with("nvidia-") && wheel.cuda_major() > framework.cuda.part(0);
      });
  // The cuDNN and NCCL wheels of two releases of CUDA overwrite each other.
  return fmt::format("{}'tensorflow[and-cuda]{}'{}", start, release,
                     has_newer_wheels && facts.python.find("torch") != nullptr ? " 'torch<2.11'" : "");
}

}  // namespace covey::doctor
