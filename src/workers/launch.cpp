#include "workers/launch.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "gpu/requests.h"
#include "workers/container.h"

namespace covey::workers {
namespace {

Words expanded(Words words, const Environment& marks) {
  for (std::string& word : words) word = replace_marks(word, marks);
  return words;
}

ContainerSpec expanded(ContainerSpec spec, const Environment& marks) {
  if (spec.engine == "apptainer" && spec.image.starts_with('/') && !std::filesystem::exists(spec.image)) {
    throw bad_input(fmt::format("trainer.container.image: {} does not exist", spec.image),
                    "name an image's file or folder, or a URL such as docker://python:3.12");
  }
  spec.args = expanded(spec.args, marks);
  for (Mount& mount : spec.mounts) {
    mount = {replace_marks(mount.source, marks), replace_marks(mount.target, marks), mount.options};
    // Docker would make it, empty and owned by root.
    if (std::filesystem::exists(mount.source)) continue;
    throw bad_input(fmt::format("trainer.container.mounts: {} does not exist", mount.source),
                    "name a file or a folder; a relative path starts at the job file");
  }
  return spec;
}

}  // namespace

void confine_to(const gpu::Lease& lease, Environment& environment) {
  environment["CUDA_VISIBLE_DEVICES"] = gpu::visible_devices(lease.gpus());
  environment.emplace("TF_FORCE_GPU_ALLOW_GROWTH", "true");
  environment.emplace("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
  // Otherwise a Covey that the program starts would wait for the very lease that it runs under.
  environment[gpu::kLeaseFolderVariable] = lease.lease_folder_within();
}

ProgramLauncher::ProgramLauncher(const Job& job, const ClientFolders& folders, int threads, bool hides_gpus)
    : job_(job),
      spec_(job.trainer.value()),
      folders_(folders),
      threads_(threads),
      hides_gpus_(hides_gpus),
      scratch_(spec_.api) {
  if (!spec_.container) return;
  const Path blank = scratch_.path() / "blank";
  write_atomically(blank, "");
  guards_.emplace(job, blank);
}

Environment ProgramLauncher::variables(const Environment& inherited, const Environment& marks,
                                       const gpu::Lease* lease) const {
  Environment result = inherited;
  for (const auto& [name, value] : spec_.env) result[name] = replace_marks(value, marks);
  std::string& path = result["PYTHONPATH"];
  path = scratch_.python_path() + (path.empty() ? "" : ":" + path);
  result.emplace("PYTHONUNBUFFERED", "1");
  // The most that glibc would reach by itself. Below that, it returns each task's arrays to the kernel, and
  // the next task pays as much in page faults as for the copy.
  result.emplace("MALLOC_MMAP_THRESHOLD_", std::to_string(32 * kMiB));
  result.emplace("MALLOC_TRIM_THRESHOLD_", std::to_string(64 * kMiB));
  result.emplace("OMP_NUM_THREADS", std::to_string(threads_));
  if (lease != nullptr) confine_to(*lease, result);
  if (lease == nullptr && hides_gpus_) result["CUDA_VISIBLE_DEVICES"] = "";
  return result;
}

std::vector<Mount> ProgramLauncher::own_mounts(int client, const std::vector<Mount>& users) const {
  const Path state = spec_.binds_workers() ? folders_.state_dir(client) : folders_.root();
  std::vector<Mount> mounts{{state, state, ""}, {scratch_.shared(), scratch_.shared(), "ro"}};
  if (spec_.job_dir != "/") {
    mounts.insert(mounts.begin(), {spec_.job_dir, spec_.job_dir, job_.role == JobRole::Site ? "ro" : ""});
  }
  std::erase_if(mounts, [&](const Mount& own) {
    return std::ranges::any_of(
        users, [&](const Mount& mount) { return Path(mount.target) / "" == Path(own.target) / ""; });
  });
  std::vector<Mount> all = mounts;
  all.insert(all.end(), users.begin(), users.end());
  std::ranges::move(guards_.value().over(all), std::back_inserter(mounts));
  return mounts;
}

std::string ProgramLauncher::unrepaired_fault() const {
  const doctor::Finding* finding =
      diagnosis_ ? first_error(diagnosis_->findings, doctor::Among::Unrepaired) : nullptr;
  return finding != nullptr ? finding->message : "";
}

Program ProgramLauncher::program(int client, const Path& socket, const gpu::Lease* lease) {
  const Environment marks{{"client", job_.clients.name(client)},
                          {"index", std::to_string(client)},
                          {"state_dir", folders_.state_dir(client)}};
  Words command = expanded(spec_.command, marks);
  if (!spec_.app.empty()) {
    command.insert(command.end(), {"-m", spec_.api == "flower" ? "flwr._covey_main" : "nvflare._covey_main"});
  }
  const Path workdir = replace_marks(spec_.workdir, marks);
  Environment environment = variables(spec_.container ? Environment() : own_environment(), marks, lease);
  environment["COVEY_SOCKET"] = socket;
  if (!spec_.container) {
    if (!std::filesystem::is_directory(workdir)) {
      throw bad_input(fmt::format("trainer.workdir: {} is not a folder", workdir.string()),
                      "name one; a relative path starts at the job file");
    }
    environment["PWD"] = workdir;
    if (!diagnosis_) {
      doctor::announce_repair(diagnosis_.emplace(doctor::diagnose_command(command, workdir, environment)));
    }
    return {.command = command, .environment = changed(environment, diagnosis_->changes), .folder = workdir};
  }
  ContainerRun run{
      expanded(*spec_.container, marks),
      fmt::format("{}-{}", scratch_.shared().parent_path().filename().string(), socket.stem().string()),
      command, environment, workdir};
  run.own_mounts = own_mounts(client, run.spec.mounts);
  for (const auto& [name, value] : spec_.env) run.secret_names.insert(name);
  run.scratch = scratch_.path() / socket.stem();
  run.is_at_site = job_.role == JobRole::Site;
  if (lease != nullptr) run.gpus = lease->gpus();
  if (lease == nullptr && !hides_gpus_) run.unleased = run.spec.gpus != "all" ? run.spec.gpus : job_.gpus;
  run.is_jetson = std::filesystem::exists("/etc/nv_tegra_release") ||
                  std::ranges::any_of(run.gpus, &gpu::GpuInfo::shares_host_memory);
  Program program = in_container(run, own_environment());
  program.folder = spec_.job_dir;
  return program;
}

Launcher::Started ProgramLauncher::start(int client, const Path& socket, int output,
                                         const gpu::Lease* lease) {
  const Program chosen = program(client, socket, lease);
  return {chosen.command.front(),
          std::make_unique<SupervisedProcess>(chosen, output, lease != nullptr ? lease->descriptor() : -1)};
}

}  // namespace covey::workers
