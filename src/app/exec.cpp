#include "app/exec.h"

#include <fcntl.h>

#include <cstring>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "doctor/start_repaired.h"
#include "gpu/requests.h"
#include "workers/launch.h"

namespace covey {
namespace {

Error run_in_place(const std::vector<std::string>& command, const Environment& environment) {
  const int problem = become(command, environment);
  return bad_input(fmt::format("cannot run {}: {}", in_quotes(command.front()), std::strerror(problem)),
                   "name a program on PATH, or give its path");
}

}  // namespace

void exec_with_lease(const ExecOptions& options) {
  const std::optional<int64_t> bytes = options.gpu_memory ? parse_bytes(*options.gpu_memory) : std::nullopt;
  if (options.gpu_memory && !bytes) {
    throw bad_input("--gpu-memory: expected a size with its unit, found " + in_quotes(*options.gpu_memory),
                    "write, for example, 20GiB or 512MiB");
  }
  // Before the driver is opened, which may set a variable.
  Environment environment = own_environment();
  const bool names_gpus = !gpu::parse_gpu_list(options.gpus).empty();
  std::error_code gone;
  const doctor::Diagnosis diagnosis =
      doctor::diagnose_command(options.command, std::filesystem::current_path(gone), environment);
  doctor::announce_repair(diagnosis);
  environment = changed(environment, diagnosis.changes);
  // This process's own loader has read its path already, and must find the driver in order to take a lease.
  if (std::ranges::any_of(diagnosis.findings, [](const doctor::Finding& finding) {
        return finding.is_repaired && finding.module.empty();
      })) {
    std::vector<std::string> again{std::filesystem::read_symlink("/proc/self/exe"), "exec", "--gpus",
                                   options.gpus};
    if (options.gpu_memory) again.insert(again.end(), {"--gpu-memory", *options.gpu_memory});
    again.emplace_back("--");
    again.insert(again.end(), options.command.begin(), options.command.end());
    throw run_in_place(again, environment);
  }
  if (const doctor::Finding* left = first_error(diagnosis.findings, doctor::Among::Unrepaired)) {
    log::warning(left->message + " `covey doctor` says what to do.");
  }
  gpu::Monitor monitor(gpu::find_gpus());
  if (monitor.gpus().empty()) {
    const gpu::Absence absence = gpu::explain_absence();
    if (names_gpus) throw bad_input("--gpus: " + absence.cause, absence.hint);
    log::warning(absence.cause + ", so the command runs with no lease");
    throw run_in_place(options.command, environment);
  }
  const gpu::Request choices = gpu::sized(gpu::request_among(monitor.gpus(), options.gpus, std::nullopt),
                                          bytes.value_or(1), monitor, "--gpu-memory");
  gpu::Lease lease(monitor, bytes ? choices : gpu::alone(choices, monitor),
                   "exec: " + Path(options.command.front()).filename().string());
  lease.add_root(getpid());
  lease.acquire();
  workers::confine_to(lease, environment);
  // The command takes this process's place, and so its lease, its signals and its exit status.
  fcntl(lease.descriptor(), F_SETFD, 0);
  throw run_in_place(options.command, environment);
}

}  // namespace covey
