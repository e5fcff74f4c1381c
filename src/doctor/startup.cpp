#include "doctor/startup.h"

#include <algorithm>

#include "doctor/cudnn_parts.h"
#include "doctor/nvidia_files.h"

namespace covey::doctor {
namespace {

bool lacks_nvidia_library(const Process& process) {
  return std::ranges::any_of(process.problems(), [](const LoadProblem& problem) {
    return problem.kind == LoadProblem::Kind::Missing && !part_of(problem.name).empty();
  });
}

// Returns the first file that matches, or nothing.
Path open_own(const Facts& facts, Process& process, const Path& pattern, bool is_global) {
  const std::vector<Path> files = facts.tree.list(pattern.parent_path(), pattern.filename());
  if (files.empty()) return {};
  process.open(files.front(), {}, is_global);
  return files.front();
}

void preload_wheels(const Facts& facts, const Framework& framework, Process& process,
                    const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::vector<Path> copies = wheel_copies(facts, "lib" + name + ".so.*[0-9]", framework.cuda.part(0));
    if (!copies.empty()) process.open(copies.front());
  }
}

void open_usual(const Framework& framework, Process& process, const Path& caller) {
  const auto cudnn = framework.least.find("cudnn");
  for (const std::string& name :
       usual_libraries(framework.cuda, cudnn != framework.least.end() ? cudnn->second : Version())) {
    process.open(name, caller);
  }
}

// Each returns the file that opens the driver.
Path start_tensorflow(const Facts& facts, const Framework& framework, Process& process) {
  // Only this one opens NVIDIA's libraries, so the search paths of the others do not help.
  Path caller = open_own(facts, process, framework.folder / "libtensorflow_framework.so*", false);
  for (const char* other : {"libtensorflow_cc.so*", "python/_pywrap_tensorflow_internal.so"}) {
    if (caller.empty()) caller = open_own(facts, process, framework.folder / other, false);
  }
  open_usual(framework, process, caller);
  return caller;
}

Path start_torch(const Facts& facts, const Framework& framework, Process& process) {
  const std::vector<std::string> wheels{
      "cublasLt",  "cublas",   "cudnn",      "nvrtc",    "cudart", "cupti",        "cufft",  "curand",
      "nvJitLink", "cusparse", "cusparseLt", "cusolver", "nccl",   "nvshmem_host", "cufile", "nvToolsExt"};
  // It turns to the wheels by path only after an ordinary load has failed or, in later releases, succeeded.
  const Path dependencies = framework.folder / "lib/libtorch_global_deps.so";
  Process trial = process;
  const bool has_tried = !open_own(facts, trial, dependencies, true).empty();
  if (lacks_nvidia_library(trial)) preload_wheels(facts, framework, process, wheels);
  open_own(facts, process, dependencies, true);
  if (has_tried && framework.version >= Version{2, 6}) {
    preload_wheels(
        facts, framework, process,
        framework.version >= Version{2, 10} ? wheels : std::vector<std::string>{"nvrtc", "nvJitLink"});
  }
  return open_own(facts, process, framework.folder / "lib/libtorch_cuda.so", false);
}

Path start_jax(const Facts& facts, const Framework& framework, Process& process) {
  // In earlier releases, each of its modules finds its own library among the wheels.
  const bool preloads = framework.version >= Version{0, 6, 2};
  if (preloads) {
    preload_wheels(
        facts, framework, process,
        {"cudart", "nvrtc", "cublas", "cublasLt", "nccl", "cupti", "cusparse", "cusolver", "cufft", "cudnn"});
  }
  Path caller = open_own(facts, process, framework.folder / "xla_cuda_plugin.so", false);
  if (caller.empty()) caller = open_own(facts, process, framework.folder / "xla_extension.so", false);
  if (!preloads) preload_wheels(facts, framework, process, {"cusolver"});
  open_usual(framework, process, caller);
  return caller;
}

// Some builds of PyTorch carry NVRTC under a hashed name, by which only their own files know it.
void open_bundled_nvrtc(const Facts& facts, const Framework& framework, Process& process) {
  const Path folder = framework.folder / "lib";
  for (const Path& file : facts.tree.list(folder, "libnvrtc*.so*")) {
    if (stem_of(file) != "libnvrtc" || !has_hashed_name(file)) continue;
    open_own(facts, process, folder / "libcaffe2_nvrtc.so", false);
    process.open(file);
    if (!facts.tree.list(folder, "libnvrtc-builtins*").empty()) {
      process.open("libnvrtc-builtins.so." + framework.cuda.minor_release().text, file);
    }
    // Later releases keep cuDNN 8 from aborting when this fails.
    const Loaded* convolutions = process.find("libcudnn_cnn_infer.so.8");
    if (convolutions != nullptr && framework.version == Version{2, 0, 0}) {
      process.open("libnvrtc.so", Path(convolutions->path));
    }
  }
}

Startup start_framework(const Facts& facts, const Framework& framework, const Environment& environment) {
  const LastingFix::AtImport fix = facts.fix.modules.contains(framework.module)
                                       ? facts.fix.modules.at(framework.module)
                                       : LastingFix::AtImport();
  Process process(facts.libraries, facts.python.program, environment);
  for (const std::string& library : fix.libraries) {
    if (facts.tree.exists(library)) process.open(library);
  }
  using Kind = Framework::Kind;
  const Path caller = (framework.kind == Kind::TensorFlow ? start_tensorflow
                       : framework.kind == Kind::PyTorch  ? start_torch
                                                          : start_jax)(facts, framework, process);
  process.open(kDriverLibrary, caller);
  open_cudnn_parts(facts, process);
  if (framework.kind == Kind::PyTorch) open_bundled_nvrtc(facts, framework, process);
  return {&framework, changed(environment, fix.changes), std::move(process)};
}

}  // namespace

std::vector<Startup> simulate_startups(const Facts& facts, const Environment& environment) {
  std::vector<Startup> startups{{nullptr, environment, Process(facts.libraries, "/", environment)}};
  startups.front().process.open(kDriverLibrary);
  for (const Framework& framework : facts.frameworks) {
    if (framework.cuda) startups.push_back(start_framework(facts, framework, environment));
  }
  return startups;
}

}  // namespace covey::doctor
