#include "doctor/frameworks.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace covey::doctor {
namespace {

const Distribution* distribution_in(const PythonEnvironment& python, const Path& site,
                                    const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    for (const Distribution& distribution : python.distributions) {
      if (distribution.name == name && distribution.site() == site) return &distribution;
    }
  }
  return nullptr;
}

Framework named(Framework::Kind kind, const std::string& module, const std::string& name,
                const std::string& version) {
  return {.kind = kind,
          .module = module,
          .title = trimmed(name + " " + version),
          .version = Version::at_start(version),
          .is_vendors = version.find("+nv") != std::string::npos || version.find(".nv") != std::string::npos};
}

// From lines such as "Requires-Dist: nvidia-cudnn-cu12<10,>=9.8; extra == 'and-cuda'".
void read_requirements(const Tree& tree, const Distribution* distribution, Framework& framework) {
  if (distribution == nullptr) return;
  framework.is_from_conda = tree.text(distribution->folder / "INSTALLER").starts_with("conda");
  constexpr std::string_view kStart = "Requires-Dist: nvidia-";
  for (const std::string& line : split(tree.text(distribution->folder / "METADATA"), '\n')) {
    if (!line.starts_with(kStart)) continue;
    const std::string requirement = line.substr(kStart.size(), line.find(';') - kStart.size());
    const std::string name = requirement.substr(0, requirement.find_first_of(" (<>=~"));
    framework.least[name.substr(0, name.find("-cu1"))] =
        std::max({Version::after(requirement, ">="), Version::after(requirement, "=="),
                  Version::after(requirement, "~=")});
    framework.needs_wheels = true;
  }
}

// From a list such as "sm_80 compute_90" or "'7.5', '8.0'".
std::vector<GpuCode> parse_code(std::string list) {
  std::ranges::replace_if(
      list, [](char letter) { return std::strchr("'\",[]", letter) != nullptr; }, ' ');
  std::vector<GpuCode> code;
  for (const std::string& word : split(list, ' ')) {
    const Version number = Version::after(word, "");
    if (number) {
      code.push_back({number.parts.size() > 1 ? 10 * number.part(0) + number.part(1) : number.part(0),
                      !word.starts_with("sm_")});
    }
  }
  return code;
}

// The text of a key's value in build_info.py, whether that is written as pairs or as a dict.
std::string build_value(const std::string& text, const std::string& key) {
  const size_t place = std::min(text.find("'" + key + "'"), text.find('"' + key + '"'));
  const size_t start =
      place == std::string::npos ? place : text.find_first_not_of(",: '\"", place + key.size() + 2);
  if (start == std::string::npos) return "";
  return text.substr(start, text.find_first_of(text[start] == '[' ? "]" : ",)}'\"", start) - start);
}

std::optional<Framework> find_tensorflow(const Tree& tree, const PythonEnvironment& python,
                                         const Path& site) {
  const Path build_file = site / "tensorflow/python/platform/build_info.py";
  if (!tree.exists(build_file)) return std::nullopt;
  const Distribution* distribution =
      distribution_in(python, site,
                      {"tensorflow", "tensorflow-gpu", "tf-nightly", "tensorflow-cpu", "tensorflow-cpu-aws",
                       "tf-nightly-cpu"});
  Framework found = named(Framework::Kind::TensorFlow, "tensorflow", "TensorFlow",
                          distribution != nullptr ? distribution->version : "");
  found.folder = site / "tensorflow";
  found.build_file = build_file;
  const std::string text = tree.text(build_file);
  read_requirements(tree, distribution, found);
  if (build_value(text, "is_cuda_build") != "True") return found;
  // Recent releases leave these out of build_info.py.
  const std::string header = tree.text(found.folder / "include/third_party/gpus/cuda/cuda_config.h");
  found.cuda = Version::at_start(build_value(text, "cuda_version"));
  if (!found.cuda) {
    found.cuda =
        std::max({Version::after(header, "TF_CUDA_VERSION"), found.least["cuda-runtime"], Version{12}})
            .minor_release();
  }
  found.code = parse_code(build_value(text, "cuda_compute_capabilities"));
  Version& cudnn = found.least["cudnn"];
  const std::pair<Version, Version> built_with[] = {
      {{2, 18}, {9, 3}}, {{2, 15}, {8, 9}}, {{2, 14}, {8, 7}}, {{2, 12}, {8, 6}}, {{2, 5}, {8, 1}}};
  for (const auto& [release, version] : built_with) {
    if (!cudnn && found.version >= release && !found.is_vendors) cudnn = version;
  }
  if (const Version stated = Version::at_start(build_value(text, "cudnn_version"));
      stated && stated.part(0) != cudnn.part(0)) {
    cudnn = stated;
  }
  return found;
}

// The value of a line such as "cuda: Optional[str] = '12.4'".
std::string assigned(const std::string& text, const std::string& name) {
  for (const std::string& line : split(text, '\n')) {
    if (trimmed(line.substr(0, line.find_first_of(":="))) != name) continue;
    std::string value = trimmed(line.substr(line.find('=') + 1));
    std::erase_if(value, [](char letter) { return letter == '\'' || letter == '"'; });
    return value == "None" ? "" : value;
  }
  return "";
}

std::vector<GpuCode> torch_code(const Tree& tree, const Framework& torch) {
  // What torch.cuda.get_arch_list() returns is one string in this library.
  const MappedFile library = tree.map(torch.folder / "lib/libtorch_python.so");
  constexpr std::string_view kMark{"\0sm_", 4};
  for (std::string_view rest = library.bytes; !rest.empty();) {
    const void* found = memmem(rest.data(), rest.size(), kMark.data(), kMark.size());
    if (found == nullptr) break;
    rest.remove_prefix(static_cast<const char*>(found) - rest.data() + 1);
    const std::string list(rest.substr(0, std::min<size_t>(rest.find('\0'), 400)));
    if (Version::at_start(list.substr(3))) return parse_code(list);
  }
  if (torch.is_vendors || torch.cuda < Version{11, 8}) return {};
  if (torch.cuda < Version{12, 8}) return parse_code("sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90");
  const bool has_volta =
      torch.cuda < Version{13} && torch.version >= Version{2, 8} && torch.version < Version{2, 11};
  return parse_code(std::string(has_volta ? "sm_70 " : "") + "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120");
}

std::optional<Framework> find_torch(const Tree& tree, const PythonEnvironment& python, const Path& site) {
  const Path build_file = site / "torch/version.py";
  if (!tree.exists(build_file)) return std::nullopt;
  const std::string text = tree.text(build_file);
  Framework found = named(Framework::Kind::PyTorch, "torch", "PyTorch", assigned(text, "__version__"));
  found.folder = site / "torch";
  found.build_file = build_file;
  found.cuda = Version::at_start(assigned(text, "cuda"));
  read_requirements(tree, distribution_in(python, site, {"torch"}), found);
  return found;
}

// Before plug-ins, the version said it: "0.4.20+cuda12.cudnn89" or "0.1.65+cuda112".
void read_old_jaxlib(const std::string& version, Framework& jax) {
  const std::string cuda = split(Version::after(version, "+cuda").text, '.').front();
  if (cuda.empty()) return;
  jax.cuda = Version::at_start(cuda.substr(0, 2) + "." + cuda.substr(std::min<size_t>(2, cuda.size())));
  const std::string cudnn = Version::after(version, "cudnn").text;
  jax.least["cudnn"] = cudnn.size() > 1             ? Version{cudnn[0] - '0', cudnn[1] - '0'}
                       : jax.cuda >= Version{11, 2} ? Version{8, 1}
                       : jax.cuda >= Version{11}    ? Version{8, 0}
                                                    : Version{7};
}

std::optional<Framework> find_jax(const Tree& tree, const PythonEnvironment& python, const Path& site) {
  const Distribution* jaxlib = distribution_in(python, site, {"jaxlib"});
  if (jaxlib == nullptr) return std::nullopt;
  Framework found = named(Framework::Kind::Jax, "jax", "JAX", jaxlib->version);
  found.folder = site / "jaxlib";
  found.build_file = jaxlib->folder;
  read_requirements(tree, jaxlib, found);
  read_old_jaxlib(jaxlib->version, found);
  for (const Distribution& plugin : python.distributions) {
    if (!plugin.name.starts_with("jax-cuda") || !plugin.name.ends_with("-plugin")) continue;
    found.cuda = Version::after(plugin.name, "cuda");
    found.folder = plugin.site() / "jax_plugins" / ("xla_cuda" + found.cuda.text);
    found.build_file = plugin.folder;
    found.least = {{"cudnn", found.version >= Version{0, 6}       ? Version{9, 8}
                             : found.version >= Version{0, 4, 31} ? Version{9, 1}
                                                                  : Version{8, 9}}};
    read_requirements(tree, &plugin, found);
    const std::string other_half = "jax-cuda" + found.cuda.text + "-pjrt";
    if (!tree.exists(found.folder) && python.find(other_half) == nullptr) found.flaw = "lacks " + other_half;
    if (Version::at_start(plugin.version) != found.version) {
      found.flaw = "has the CUDA plug-in of " + plugin.version;
    }
  }
  return found;
}

}  // namespace

std::vector<Framework> find_frameworks(const Tree& tree, const PythonEnvironment& python, bool reads_code) {
  std::vector<Framework> frameworks;
  for (const auto find_in : {find_tensorflow, find_torch, find_jax}) {
    const size_t earlier = frameworks.size();
    for (const Path& site : python.sites) {
      if (std::optional<Framework> found = find_in(tree, python, site)) {
        (frameworks.size() > earlier ? frameworks.back().hidden : frameworks).push_back(std::move(*found));
      }
    }
  }
  for (Framework& framework : frameworks) {
    if (reads_code && framework.kind == Framework::Kind::PyTorch && framework.cuda) {
      framework.code = torch_code(tree, framework);
    }
  }
  return frameworks;
}

}  // namespace covey::doctor
