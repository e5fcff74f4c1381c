#include "workers/container.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"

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

Words mount_flag(const Mount& mount) {
  Words fields{"type=bind", csv_field("source=" + mount.source), csv_field("destination=" + mount.target)};
  for (const std::string& option : split(mount.options, ',')) {
    if (!option.empty() && option != "rw") fields.push_back(option == "ro" ? "readonly" : option);
  }
  return {"--mount", join(fields, ",")};
}

Words docker_mount_flags(const ContainerRun& run) {
  Words flags;
  for (const Mount& mount : run.own_mounts) append(flags, mount_flag(mount));
  // Only this form takes every option that a user may give.
  for (const Mount& mount : run.spec.mounts) {
    append(flags, {"--volume",
                   mount.source + ":" + mount.target + (mount.options.empty() ? "" : ":" + mount.options)});
  }
  return flags;
}

// Apptainer mounts in the order given, so a folder must come before what lies in it.
Words apptainer_mount_flags(const ContainerRun& run) {
  std::vector<Mount> mounts = run.spec.mounts;
  mounts.insert(mounts.end(), run.own_mounts.begin(), run.own_mounts.end());
  std::ranges::stable_sort(mounts, {}, [](const Mount& mount) { return Path(mount.target); });
  Words flags;
  for (const Mount& mount : mounts) append(flags, mount_flag(mount));
  return flags;
}

// The engines' own 64 MB is too little for a data loader's workers. This is what a host has, and costs
// nothing until it is used. Podman refuses a size for memory that is shared with the host or a pod.
Words shared_memory_flags(const ContainerSpec& spec) {
  const auto settles_it = [](const std::string& word) {
    const std::string flag = word.substr(0, word.find('='));
    return flag == "--shm-size" || flag == "--ipc" || flag == "--pod";
  };
  if (std::ranges::any_of(spec.args, settles_it)) return {};
  return {fmt::format("--shm-size={}m", total_memory_bytes() / 2 / kMiB)};
}

// The engines read such a file by lines of at most 64 KiB, with no quoting, and Docker takes only UTF-8.
bool fits_env_file(const std::string& name, const std::string& value) {
  const std::string line = name + "=" + value;
  return std::ssize(line) < 60 * 1024 && printable(line) == line && !name.starts_with('#') &&
         name.find(' ') == std::string::npos;
}

// Secrets go by a file rather than the engine's own environment, where a PATH or a HOME would steer the
// engine.
Words variable_flags(const ContainerRun& run, const Environment& variables, Environment& outside) {
  Words flags;
  std::string lines;
  for (const auto& [name, value] : variables) {
    if (!run.secret_names.contains(name)) {
      append(flags, {"--env", fmt::format("{}={}", name, value)});
    } else if (fits_env_file(name, value)) {
      lines += fmt::format("{}={}\n", name, value);
    } else {
      outside[name] = value;
      append(flags, {"--env", name});
    }
  }
  if (lines.empty()) return flags;
  const Path file = run.scratch / "env";
  File(file, File::Mode::Replace, 0600).write(lines);
  append(flags, {"--env-file", file});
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
  // SELinux would keep the container from the GPUs, its mounts and Covey's socket.
  words.emplace_back("--security-opt=label=disable");
  // Podman's `rm --force` first waits this long, and has no --time before version 4.
  if (engine == "podman") words.emplace_back("--stop-timeout=0");
  append(words, shared_memory_flags(run.spec));
  Environment variables = run.variables;
  append(words, docker_gpu_flags(run, variables));
  append(words, docker_mount_flags(run));
  append(words, variable_flags(run, variables, outside));
  return {
      .command = words, .environment = std::move(outside), .cleanup = {engine, "rm", "--force", run.name}};
}

Program apptainer_program(const ContainerRun& run, Environment outside) {
  Words words{"apptainer", "exec", "--pwd", run.workdir};
  const Words names = device_names(run);
  if (!names.empty()) words.emplace_back("--nv");
  // It would otherwise show the host's home folder, /tmp and processes, and through them the site's keys.
  if (run.is_at_site) append(words, {"--contain", "--pid", "--workdir", run.scratch});
  append(words, apptainer_mount_flags(run));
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
  make_folder(run.scratch);
  Program program =
      (run.spec.engine == "apptainer" ? apptainer_program : docker_program)(run, std::move(outside));
  program.scratch = run.scratch;
  append(program.command, run.spec.args);
  program.command.push_back(run.spec.image);
  append(program.command, run.command);
  return program;
}

}  // namespace covey::workers
