#include "doctor/xla_search.h"

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {
namespace {

// The folder that XLA is told of, which ranks first.
XlaFile data_folder(const Facts& facts, const Startup& startup) {
  if (startup.framework->kind == Framework::Kind::Jax) {
    if (startup.environment.contains("CUDA_ROOT")) return {startup.environment.at("CUDA_ROOT"), "CUDA_ROOT"};
    for (const char* wheel : {"nvidia/cu13", "nvidia/cuda_nvcc"}) {
      for (const Path& site : facts.python.sites) {
        if (facts.tree.is_folder(site / wheel)) return {site / wheel, ""};
      }
    }
  }
  XlaFile folder{"cuda_sdk_lib", ""};
  for (const std::string& flag : split(value_of(startup.environment, "XLA_FLAGS"), ' ')) {
    if (flag.starts_with(kDataFolderFlag)) folder = {flag.substr(flag.find('=') + 1), "XLA_FLAGS"};
  }
  return folder;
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

}  // namespace

bool is_blocked_ptxas(const Version& version) {
  return version == Version{12, 3, 103};
}

XlaChoice search_as_xla(const Facts& facts, const Startup& startup) {
  const Framework& framework = *startup.framework;
  // Earlier releases take the first ptxas that they find, whatever its version.
  const bool is_recent =
      framework.version >= (framework.kind == Framework::Kind::Jax ? Version{0, 4, 30} : Version{2, 18});
  std::vector<XlaFile> folders = built_in_folders(facts, framework, is_recent);
  folders.insert(folders.begin(), data_folder(facts, startup));

  std::vector<XlaFile> candidates(folders.size());
  std::ranges::transform(folders, candidates.begin(), [](const XlaFile& folder) {
    return XlaFile{folder.path / "bin/ptxas", folder.variable};
  });
  auto place = candidates.begin() + (is_recent || framework.kind == Framework::Kind::Jax ? 1 : 0);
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
  for (const Toolkit& toolkit : facts.host.toolkits) folders.push_back(toolkit.folder);
  return folders;
}

}  // namespace covey::doctor
