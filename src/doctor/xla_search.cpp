#include "doctor/xla_search.h"

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {
namespace {

XlaFile flagged_folder(const Startup& startup) {
  XlaFile folder{"cuda_sdk_lib", ""};
  for (const std::string& flag : split(value_of(startup.environment, "XLA_FLAGS"), ' ')) {
    if (flag.starts_with(kDataFolderFlag)) folder = {flag.substr(flag.find('=') + 1), "XLA_FLAGS"};
  }
  return folder;
}

// The folder that XLA is told of, which ranks first. JAX overrides the flag with one of its own choice.
XlaFile data_folder(const Facts& facts, const Startup& startup) {
  const Framework& framework = *startup.framework;
  if (framework.kind != Framework::Kind::Jax) return flagged_folder(startup);
  if (framework.version >= Version{0, 4, 35} && startup.environment.contains("CUDA_ROOT")) {
    return {startup.environment.at("CUDA_ROOT"), "CUDA_ROOT"};
  }
  for (const auto& [wheel, is_known] :
       {std::pair("nvidia/cu13", framework.version > Version{0, 7, 0} || framework.cuda >= Version{13}),
        std::pair("nvidia/cuda_nvcc", true),
        std::pair("jaxlib/cuda", framework.version < Version{0, 4, 30})}) {
    for (const Path& site : facts.python.sites) {
      if (is_known && facts.tree.is_folder(site / wheel)) return {site / wheel, ""};
    }
  }
  return flagged_folder(startup);
}

// Earlier releases take the first ptxas that they find, whatever its version.
bool has_recent_xla(const Framework& framework) {
  return framework.version >= (framework.kind == Framework::Kind::Jax ? Version{0, 4, 30} : Version{2, 18});
}

std::vector<XlaFile> built_in_folders(const Facts& facts, const Framework& framework, bool is_recent) {
  const Path site = framework.build_file.extension() == ".dist-info" ? framework.build_file.parent_path()
                                                                     : framework.folder.parent_path();
  std::vector<XlaFile> folders{{"/usr/local/cuda-" + framework.cuda.minor_release().text, ""},
                               {"/usr/local/cuda", ""}};
  if (is_recent) folders.push_back({"/opt/cuda", ""});
  folders.push_back({site / (framework.cuda >= Version{13} ? "nvidia/cu13" : "nvidia/cuda_nvcc"), ""});
  folders.push_back({framework.folder / "cuda", ""});
  if (facts.python.kind == "conda" && (is_recent || !framework.needs_wheels)) {
    folders.push_back({facts.python.prefix, ""});
  }
  return folders;
}

// `folders` starts with the data folder.
XlaChoice choose_ptxas(const Facts& facts, const Startup& startup, const std::vector<XlaFile>& folders) {
  const Framework& framework = *startup.framework;
  const bool is_recent = has_recent_xla(framework);
  std::vector<XlaFile> candidates(folders.size());
  std::ranges::transform(folders, candidates.begin(), [](const XlaFile& folder) {
    return XlaFile{folder.path / "bin/ptxas", folder.variable};
  });
  const bool is_path_first =
      framework.kind == Framework::Kind::Jax ? framework.version < Version{0, 4, 26} : !is_recent;
  auto place = candidates.begin() + (is_path_first ? 0 : 1);
  for (const std::string& folder : split(value_of(startup.environment, "PATH"), ':')) {
    if (!folder.empty()) place = candidates.insert(place, {Path(folder) / "ptxas", "PATH"}) + 1;
  }
  XlaChoice choice;
  for (XlaFile& candidate : candidates) {
    if (choice.ptxas || !facts.tree.is_file(candidate.path)) continue;
    candidate.version = facts.ptxas_version(candidate.path);
    const bool is_refused = (facts.tree.status(candidate.path).value().st_mode & 0111) == 0 ||
                            (is_recent && candidate.version &&
                             (is_blocked_ptxas(candidate.version) || candidate.version < Version{11, 8}));
    (is_refused ? choice.refused.emplace_back() : choice.ptxas.emplace()) = candidate;
  }
  return choice;
}

}  // namespace

bool is_blocked_ptxas(const Version& version) {
  return version == Version{12, 3, 103};
}

XlaChoice search_as_xla(const Facts& facts, const Startup& startup) {
  const Framework& framework = *startup.framework;
  std::vector<XlaFile> folders = built_in_folders(facts, framework, has_recent_xla(framework));
  folders.insert(folders.begin(), data_folder(facts, startup));
  XlaChoice choice = choose_ptxas(facts, startup, folders);
  // This release writes PTX for that ptxas, as far as its own CUDA goes. It then looks for one to run as if
  // JAX had named no folder.
  if (framework.kind == Framework::Kind::Jax && framework.version == Version{0, 4, 38} && choice.ptxas) {
    const Version written = std::min(choice.ptxas->version, Version{12, 3});
    std::vector<XlaFile> unaided = folders;
    unaided.front() = flagged_folder(startup);
    choice = choose_ptxas(facts, startup, unaided);
    choice.least_ptxas = written.minor_release();
  }
  for (const XlaFile& folder : folders) {
    if (!choice.libdevice && facts.tree.is_file(folder.path / kLibdeviceInToolkit)) {
      choice.libdevice = {folder.path / kLibdeviceInToolkit, folder.variable};
    }
  }
  if (!choice.libdevice && facts.tree.is_file("libdevice.10.bc")) {
    choice.libdevice = {facts.tree.absolute("libdevice.10.bc"), ""};
  }
  return choice;
}

std::vector<Path> compiler_folders(const Facts& facts) {
  std::vector<Path> folders;
  for (const Path& site : facts.python.sites) {
    folders.insert(folders.end(), {site / "nvidia/cuda_nvcc", site / "nvidia/cu13"});
  }
  if (facts.python.kind == "conda") folders.push_back(facts.python.prefix);
  // A venv may be used inside a conda environment.
  if (const Path active = value_of(facts.environment, "CONDA_PREFIX");
      active.is_absolute() && std::ranges::count(folders, active) == 0) {
    folders.push_back(active);
  }
  for (const Toolkit& toolkit : facts.host.toolkits) folders.push_back(toolkit.folder);
  folders.emplace_back("/usr/lib/nvidia-cuda-toolkit");
  return folders;
}

}  // namespace covey::doctor
