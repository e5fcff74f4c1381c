// Whether XLA can compile its kernels.
#include <fmt/core.h>

#include <algorithm>

#include "doctor/gpu_models.h"
#include "doctor/link_folders.h"
#include "doctor/rules/rules.h"
#include "doctor/xla_search.h"

namespace covey::doctor {
namespace {

// Each lacks the folder at the end of its value. Which one JAX heeds depends on its release and its wheels.
std::vector<Change> ways_to_point_xla(const Framework& framework) {
  std::vector<Change> ways{{Change::Kind::Flag, "XLA_FLAGS", kDataFolderFlag}};
  if (framework.kind == Framework::Kind::Jax) ways.insert(ways.begin(), {Change::Kind::Set, "CUDA_ROOT", ""});
  return ways;
}

void point_xla_at(const Framework& framework, const Path& folder, Finding& finding) {
  for (Change way : ways_to_point_xla(framework)) {
    way.value += folder.string();
    finding.remedies.push_back(way);
  }
}

Change put_ptxas_on_path(const Facts& facts, const Path& folder) {
  if (facts.tree.list(folder, "python*").empty()) return {Change::Kind::Prepend, "PATH", folder};
  // That must not change which Python runs.
  Links links;
  for (const char* tool : {"ptxas", "nvlink"}) {
    if (facts.tree.is_file(folder / tool)) links[tool] = folder / tool;
  }
  return with_link_folder({Change::Kind::Prepend, "PATH", ""}, facts.links_home, links);
}

std::string install_compiler(const Facts& facts, const Framework& framework, const char* least) {
  if (facts.host.jetson) return "sudo apt install nvidia-jetpack";
  const int major = framework.cuda.part(0);
  return fmt::format("{} install --upgrade {}", facts.python.pip(),
                     major >= 13   ? "nvidia-cuda-nvcc nvidia-nvvm"
                     : major == 12 ? fmt::format("'nvidia-cuda-nvcc-cu12{}'", least)
                                   : "nvidia-cuda-nvcc-cu11");
}

Version oldest_ptxas_for(int capability) {
  return capability >= 100  ? Version{12, 8}
         : capability >= 89 ? Version{11, 8}
         : capability >= 87 ? Version{11, 4}
         : capability >= 86 ? Version{11, 1}
                            : Version{10};
}

struct Complaint {
  const char* code;
  std::string text;
  Severity severity = Severity::Error;
};

std::optional<Complaint> judge_ptxas(const Setup& setup, const Framework& framework, const Version& version,
                                     const Version& least) {
  if (!version) return std::nullopt;
  if (is_blocked_ptxas(version)) {
    return Complaint{"ptxas-blocked", "XLA refuses that one release, and aborts at its first compilation"};
  }
  if (version.part(0) < framework.cuda.part(0)) {
    return Complaint{"ptxas-too-old", fmt::format("it cannot read the PTX of CUDA {}", framework.cuda.text)};
  }
  if (version < least) {
    return Complaint{"ptxas-too-old", fmt::format("it cannot read the PTX of CUDA {}", least.text)};
  }
  const Version& driver = setup.facts.host.driver;
  if (driver && !setup.facts.host.jetson && version.part(0) > framework.cuda.part(0) &&
      driver < least_driver_for(version.part(0))) {
    return Complaint{"ptxas-too-new", fmt::format("driver {} cannot load what it makes", driver.text)};
  }
  // TensorFlow falls back on the driver's compiler, and itself asks for releases in the faulty range.
  const Severity severity = framework.kind == Framework::Kind::Jax ? Severity::Error : Severity::Warning;
  for (const gpu::GpuInfo& gpu : setup.gpus) {
    const std::string unknown =
        fmt::format("it does not know the {} ({})", gpu.name, capability_text(gpu.capability));
    if (gpu.capability > 0 && gpu.capability < 75 && version >= Version{13}) {
      return Complaint{"ptxas-too-new", unknown};
    }
    if (version < oldest_ptxas_for(gpu.capability)) return Complaint{"ptxas-too-old", unknown, severity};
    if (gpu.capability >= 90 && version >= Version{12} && version < Version{12, 6, 85}) {
      return Complaint{
          "ptxas-miscompiles",
          fmt::format("before 12.6.85 it can make code that gives wrong answers on the {}, with no error",
                      gpu.name),
          severity};
    }
  }
  return std::nullopt;
}

}  // namespace

void check_ptxas(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    const Framework& framework = *startup.framework;
    if (!framework.uses_xla()) continue;
    const XlaChoice choice = search_as_xla(setup.facts, startup);
    Finding finding{"ptxas-missing",
                    Severity::Error,
                    fmt::format("{} finds no ptxas that it will use, so XLA cannot compile for the GPU.",
                                framework.title),
                    {},
                    install_compiler(setup.facts, framework, ">=12.8"),
                    framework.module};
    if (const std::optional<XlaFile>& ptxas = choice.ptxas) {
      const std::optional<Complaint> complaint =
          judge_ptxas(setup, framework, ptxas->version, choice.least_ptxas);
      if (!complaint) continue;
      finding.code = complaint->code;
      finding.severity = complaint->severity;
      finding.message = fmt::format("{} takes {}, which is {}: {}.", framework.title, ptxas->path.string(),
                                    ptxas->version.text, complaint->text);
      finding.evidence = {ptxas->path};
      finding.is_silent = finding.code == "ptxas-miscompiles";
      if (!ptxas->variable.empty()) finding.evidence.push_back(ptxas->variable);
    }
    for (const XlaFile& refused : choice.refused) finding.evidence.push_back(refused.path);
    if (finding.evidence.empty()) finding.evidence = {"PATH"};
    for (const Path& folder : compiler_folders(setup.facts)) {
      if (!setup.facts.tree.is_file(folder / "bin/ptxas") ||
          judge_ptxas(setup, framework, setup.facts.ptxas_version(folder / "bin/ptxas"),
                      choice.least_ptxas)) {
        continue;
      }
      if (finding.remedies.empty()) finding.evidence.push_back(folder / "bin/ptxas");
      // What only may go wrong is not worth changing a working set-up for.
      if (finding.severity != Severity::Error) break;
      point_xla_at(framework, folder, finding);
      finding.remedies.push_back(put_ptxas_on_path(setup.facts, folder / "bin"));
    }
    findings.push_back(finding);
  }
}

void check_libdevice(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    const Framework& framework = *startup.framework;
    if (!framework.uses_xla() || search_as_xla(setup.facts, startup).libdevice) continue;
    Finding finding{
        "libdevice-missing",
        Severity::Error,
        fmt::format("{} does not find libdevice.10.bc, so XLA cannot compile functions such as exp and pow.",
                    framework.title),
        {"libdevice.10.bc"},
        install_compiler(setup.facts, framework, ""),
        framework.module};
    const std::vector<Path> folders = compiler_folders(setup.facts);
    for (const Path& folder : folders) {
      for (const Path& root : {folder, folder / "lib"}) {
        if (!setup.facts.tree.is_file(root / kLibdeviceInToolkit)) continue;
        finding.evidence.push_back(root / kLibdeviceInToolkit);
        point_xla_at(framework, root, finding);
      }
    }
    // XLA looks only under nvvm/libdevice, which is not where conda's cudatoolkit and Debian's keep it.
    for (const Path& folder : folders) {
      for (const Path& file : {folder / "lib/libdevice.10.bc", folder / "libdevice/libdevice.10.bc"}) {
        if (!setup.facts.tree.is_file(file)) continue;
        finding.evidence.push_back(file);
        for (const Change& way : ways_to_point_xla(framework)) {
          finding.remedies.push_back(
              with_link_folder(way, setup.facts.links_home, {{kLibdeviceInToolkit, file}}));
        }
      }
    }
    findings.push_back(finding);
  }
}

}  // namespace covey::doctor
