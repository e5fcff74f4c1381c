// Whether what was installed is the right build.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "doctor/gpu_models.h"
#include "doctor/nvidia_files.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

Finding cpu_build(const Facts& facts, const Framework& framework) {
  Finding finding{"cpu-only-build",
                  Severity::Error,
                  framework.title + " is a build without CUDA.",
                  {framework.build_file},
                  install_gpu_build(facts, framework),
                  framework.module};
  if (framework.kind == Framework::Kind::Jax) {
    finding.message = framework.title + " has no CUDA plug-in, so it uses the CPU.";
  }
  if (facts.host.jetson) {
    finding.code = "vendor-build-replaced";
    finding.message = framework.title +
                      " is a build without CUDA, as PyPI gives to a Jetson; an install that asks for another "
                      "version puts it in the place of NVIDIA's.";
  }
  for (const Framework& hidden : framework.hidden) {
    if (!hidden.cuda) continue;
    finding.message = fmt::format("{} is a build without CUDA, and it hides {}, which has it.",
                                  framework.title, hidden.title);
    finding.evidence.push_back(hidden.build_file);
    finding.fix =
        fmt::format("{} uninstall {}, which removes only the first", facts.python.pip(), framework.module);
  }
  // One that came with another package, as for TensorBoard, is seldom what the user trains with.
  const bool is_beside_gpu_build = std::ranges::any_of(
      facts.frameworks, [](const Framework& other) { return static_cast<bool>(other.cuda); });
  if (is_beside_gpu_build && finding.evidence.size() == 1 &&
      (!facts.host.jetson || framework.kind == Framework::Kind::Jax)) {
    finding.severity = Severity::Warning;
  }
  return finding;
}

bool has_code_for(const Framework& framework, int capability) {
  // Kepler left with CUDA 12, and Maxwell to Volta with CUDA 13.
  const int oldest = framework.cuda >= Version{13}            ? 75
                     : framework.cuda < Version{12}           ? 35
                     : framework.kind == Framework::Kind::Jax ? 52
                                                              : 50;
  if (framework.code.empty()) return capability >= oldest;
  return std::ranges::any_of(framework.code, [&](const GpuCode& code) {
    // TensorFlow's PTX is known not to compile for 12.0.
    const bool compiles = code.is_ptx && (framework.kind != Framework::Kind::TensorFlow || capability < 120);
    return code.capability <= capability && (compiles || code.capability / 10 == capability / 10);
  });
}

}  // namespace

void check_cpu_builds(const Setup& setup, Findings& findings) {
  const Facts& facts = setup.facts;
  for (const Framework& framework : facts.frameworks) {
    if (!framework.cuda) findings.push_back(cpu_build(facts, framework));
    if (!framework.flaw.empty()) {
      findings.push_back({"plugin-broken",
                          Severity::Error,
                          fmt::format("{} {}, so it uses the CPU.", framework.title, framework.flaw),
                          {framework.build_file},
                          install_libraries(facts, framework, ""),
                          framework.module});
    }
    const bool is_of_wheels = framework.needs_wheels || framework.title.find("+cu") != std::string::npos;
    const bool is_server_build =
        framework.cuda && is_of_wheels && !framework.is_vendors && framework.kind == Framework::Kind::PyTorch;
    if (!is_server_build || !facts.host.jetson || facts.host.jetson->release >= Version{38}) continue;
    findings.push_back({"vendor-build-replaced",
                        Severity::Error,
                        framework.title + " is a build for ARM servers, whose CUDA is not a Jetson's.",
                        {framework.build_file},
                        install_gpu_build(facts, framework),
                        framework.module});
  }
}

void check_gpu_code(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    const Framework& framework = *startup.framework;
    const auto lacks_code = [&](const gpu::GpuInfo& gpu) {
      return gpu.capability > 0 && !has_code_for(framework, gpu.capability);
    };
    const auto gpu = std::ranges::find_if(setup.gpus, lacks_code);
    if (gpu == setup.gpus.end()) continue;
    std::vector<std::string> targets(framework.code.size());
    std::ranges::transform(framework.code, targets.begin(),
                           [](const GpuCode& code) { return capability_text(code.capability); });
    std::vector<std::string> suitable;
    for (const gpu::GpuInfo& other : setup.gpus) {
      if (!lacks_code(other)) suitable.push_back(other.uuid);
    }
    const bool is_only_some = !suitable.empty();
    findings.push_back(
        {"no-code-for-gpu",
         is_only_some ? Severity::Warning : Severity::Error,
         fmt::format(
             "{} has no code for the {}, whose compute capability is {}{}, so its first kernel there fails.",
             framework.title, gpu->name, capability_text(gpu->capability),
             targets.empty() ? "" : " (it has " + join(targets) + ")"),
         {framework.build_file},
         is_only_some ? "export CUDA_VISIBLE_DEVICES=" + shell_word(join(suitable, ","))
         : framework.kind == Framework::Kind::TensorFlow && gpu->capability >= 120
             ? "use a later release, or NVIDIA's container nvcr.io/nvidia/tensorflow"
         : gpu->capability < 50 ? "use a build for CUDA 11, or a newer GPU"
                                : install_gpu_build(setup.facts, framework),
         framework.module});
  }
}

void check_wheel_collisions(const Setup& setup, Findings& findings) {
  const Facts& facts = setup.facts;
  for (const Startup& startup : setup.frameworks()) {
    const Framework& framework = *startup.framework;
    for (const Distribution& wheel : facts.python.distributions) {
      if (wheel.libraries.empty() || wheel.cuda_major() != framework.cuda.part(0)) continue;
      const Path& file = wheel.libraries.begin()->first;
      const auto owners = owners_of(facts, file);
      const auto other = std::ranges::find_if(
          owners, [&](const Distribution* owner) { return owner->cuda_major() != wheel.cuda_major(); });
      if (other == owners.end()) continue;
      // On one GPU, only PyTorch loads NCCL.
      const bool is_loaded = part_of(file) == "cudnn" || framework.kind == Framework::Kind::PyTorch;
      findings.push_back(
          {"wheels-collide",
           is_loaded ? Severity::Error : Severity::Warning,
           fmt::format("{} needs {}, but {} installs to the same files, and {}.", framework.title, wheel.name,
                       (*other)->name,
                       owners.size() == 1 ? "has overwritten them" : "one has overwritten the other"),
           {file, wheel.folder, (*other)->folder},
           fmt::format("for this framework alone: {0} uninstall {1} && {0} install --force-reinstall "
                       "--no-deps {2}=={3}. "
                       "To have both, keep them in separate environments, or make a new one with "
                       "'torch<2.11', which is for CUDA 12",
                       facts.python.pip(), shell_word((*other)->name), shell_word(wheel.name),
                       shell_word(wheel.version)),
           framework.module});
    }
  }
}

void explain_log_lines(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    if (startup.framework->kind != Framework::Kind::TensorFlow) continue;
    findings.push_back({"harmless-log-lines",
                        Severity::Note,
                        "Some of TensorFlow's alarming lines are harmless: 'Unable to register cuDNN "
                        "factory' (and cuFFT and cuBLAS) means that it is linked twice, "
                        "'negative value (-1)' that the machine has one NUMA node, and 'Could not find "
                        "TensorRT' that an optional part is absent.",
                        {},
                        "",
                        "tensorflow"});
    if (value_of(setup.environment, "TF_FORCE_GPU_ALLOW_GROWTH") == "true") continue;
    findings.push_back({"takes-all-memory",
                        Severity::Note,
                        "Each TensorFlow process takes nearly all of every GPU that it sees, so a second one "
                        "runs out of memory, unless Covey starts them.",
                        {"TF_FORCE_GPU_ALLOW_GROWTH"},
                        "export TF_FORCE_GPU_ALLOW_GROWTH=true, for every process, a server's too",
                        "tensorflow"});
  }
}

}  // namespace covey::doctor
