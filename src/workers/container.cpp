#include "workers/container.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace covey::workers {
namespace {

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// All three engines read --mount, and Docker reads --gpus, as one record of CSV.
std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\n") == std::string::npos) return text;
  return '"' + join(split(text, '"'), "\"\"") + '"';
}

// Empty if the container gets no GPU.
Words device_names(const ContainerRun& run) {
  if (run.unleased) {
    const Words listed = gpu::parse_gpu_list(*run.unleased);
    return listed.empty() ? Words{"all"} : listed;
  }
  Words names;
  for (const gpu::GpuInfo& gpu : run.gpus) {
    // Older CDI files know a GPU only by its number.
    names.push_back(run.spec.engine == "podman" && !gpu.number.empty() ? gpu.number : gpu.uuid);
  }
  return run.is_jetson && !names.empty() ? Words{"all"} : names;
}

Words mount_flags(const ContainerRun& run, const char* short_form) {
  Words flags;
  for (const Mount& mount : run.own_mounts) {
    if (std::ranges::count(run.spec.mounts, mount.target, &Mount::target) > 0) continue;
    append(flags, {"--mount", fmt::format("type=bind,{},{}{}", csv_field("source=" + mount.source),
                                          csv_field("destination=" + mount.target),
                                          mount.options.empty() ? "" : ",readonly")});
  }
  for (const Mount& mount : run.spec.mounts) {
    append(flags, {short_form,
                   mount.source + ":" + mount.target + (mount.options.empty() ? "" : ":" + mount.options)});
  }
  return flags;
}

Words docker_gpu_flags(const ContainerRun& run, Environment& variables) {
  const Words names = device_names(run);
  // Where NVIDIA's runtime is the default, a CUDA image would otherwise take every GPU.
  if (names.empty()) {
    variables["NVIDIA_VISIBLE_DEVICES"] = "void";
    return {};
  }
  variables.emplace("NVIDIA_DRIVER_CAPABILITIES", "compute,utility");
  if (run.spec.engine == "podman") {
    Words flags;
    for (const std::string& name : names) append(flags, {"--device", "nvidia.com/gpu=" + name});
    return flags;
  }
  if (!run.is_jetson) {
    return {"--gpus", names == Words{"all"} ? "all" : csv_field("device=" + join(names, ","))};
  }
  variables["NVIDIA_VISIBLE_DEVICES"] = "all";
  return {"--runtime", "nvidia"};
}

Program docker_program(const ContainerRun& run, Environment outside) {
  const std::string& engine = run.spec.engine;
  Words words{engine, "run", "--rm", "--name", run.name, "--workdir", run.workdir};
  // SELinux would keep the container from the GPUs and from Covey's socket.
  if (engine == "podman") words.emplace_back("--security-opt=label=disable");
  Environment variables = run.variables;
  append(words, docker_gpu_flags(run, variables));
  append(words, mount_flags(run, "--volume"));
  for (const auto& [name, value] : variables) append(words, {"--env", fmt::format("{}={}", name, value)});
  Words cleanup{engine, "rm", "--force", run.name};
  if (engine == "podman") cleanup.insert(cleanup.end() - 1, "--time=0");
  return {.command = words, .environment = std::move(outside), .cleanup = cleanup};
}

Program apptainer_program(const ContainerRun& run, Environment outside) {
  Words words{"apptainer", "exec", "--pwd", run.workdir};
  const Words names = device_names(run);
  if (!names.empty()) words.emplace_back("--nv");
  append(words, mount_flags(run, "--bind"));
  Environment variables = run.variables;
  // --nv shows every GPU, so only the variable chooses among them.
  if (run.unleased && names != Words{"all"}) variables["CUDA_VISIBLE_DEVICES"] = join(names, ",");
  for (const auto& [name, value] : variables) outside["APPTAINERENV_" + name] = value;
  // Otherwise a shell would expand the values.
  words.emplace_back("--no-eval");
  return {.command = words, .environment = std::move(outside)};
}

}  // namespace

Program in_container(const ContainerRun& run, Environment outside) {
  Program program =
      (run.spec.engine == "apptainer" ? apptainer_program : docker_program)(run, std::move(outside));
  append(program.command, run.spec.args);
  program.command.push_back(run.spec.image);
  append(program.command, run.command);
  return program;
}

}  // namespace covey::workers
