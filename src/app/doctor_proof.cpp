#include "app/doctor_proof.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "app/open_device.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "doctor/nvidia_files.h"
#include "doctor/start_repaired.h"
#include "engine/cuda/kernel_image.h"
#include "workers/client_folders.h"
#include "workers/gpu_needs.h"
#include "workers/supervisor.h"

namespace covey {
namespace {

using doctor::Finding;
using doctor::Severity;

constexpr const char* kProofScript =
#include "doctor_proof.inc"
    ;
constexpr std::string_view kProofMark = "\ncovey-proof: ";

struct Trial {
  nlohmann::json result = nlohmann::json::object();  // with `device` if it passed
  std::string problem;
  std::string output;
};

Trial run_trial(const workers::Program& program, double seconds) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("start the proof");
  const Descriptor output(ends[0]);
  workers::SupervisedProcess process(program, Descriptor(ends[1]).get(), -1);
  Trial trial;
  const Stopwatch watch;
  std::array<char, 65536> piece;
  for (pollfd wanted{output.get(), POLLIN, 0}; trial.problem.empty();) {
    if (watch.seconds() > seconds) {
      trial.problem = "it hung, and was stopped after " + format_duration(seconds);
    }
    if (poll(&wanted, 1, 50) <= 0) continue;
    const ssize_t count = read(output.get(), piece.data(), piece.size());
    if (count <= 0) break;
    trial.output.append(piece.data(), count);
    if (trial.output.size() > 8 * kMiB) trial.output.erase(0, 4 * kMiB);
  }
  process.kill();
  const workers::Ending ending = process.wait();
  if (const size_t mark = trial.output.rfind(kProofMark); mark != std::string::npos) {
    const size_t length = trial.output.find('\n', mark + 1) - mark;
    const auto result =
        nlohmann::json::parse(trial.output.substr(mark, length).substr(kProofMark.size()), nullptr, false);
    trial.output.erase(mark, length);
    if (result.is_object()) return {result, result.value("problem", ""), trial.output};
  }
  if (trial.problem.empty()) {
    trial.problem = ending.start_error != 0
                        ? fmt::format("it cannot start ({})", std::strerror(ending.start_error))
                        : "it " + ending.describe();
  }
  return trial;
}

std::vector<std::string> nvidia_files_in(const std::string& maps) {
  std::set<std::string> files;
  for (const std::string& line : split(maps, '\n')) {
    const std::string path = line.substr(std::min(line.find('/'), line.size()));
    if (!doctor::part_of(path).empty()) files.insert(path);
  }
  return {files.begin(), files.end()};
}

Finding finding_of(const Trial& trial, const std::string& subject, const std::string& module,
                   bool is_repaired) {
  const char* where = is_repaired ? ", in the repaired environment" : "";
  Finding finding{"proof-passed", Severity::Note, "", nvidia_files_in(trial.result.value("maps", "")), "",
                  module};
  if (trial.problem.empty()) {
    finding.message =
        fmt::format("{} gave the right answers on {}{}.", subject, trial.result.value("device", ""), where);
    return finding;
  }
  const bool is_full = workers::tells_of_no_memory(trial.output + "\n" + trial.problem);
  finding.code = "proof-failed";
  finding.severity = Severity::Error;
  finding.message = fmt::format("The proof of {} failed{}: {}.", subject, where, trial.problem);
  finding.fix = is_full
                    ? "the GPU may be full; `covey gpus` shows who holds it"
                    : trial.result.value(
                          "hint", "mend any fault above first; the end of its output is among the evidence");
  const std::vector<std::string> lines = workers::last_lines(trial.output);
  for (const std::string& line : std::span(lines).last(std::min<size_t>(lines.size(), 6))) {
    finding.evidence.push_back("output: " + line);
  }
  return finding;
}

bool is_about(const Finding& finding, const std::string& module) {
  // A framework that works has a working driver too.
  return finding.severity == Severity::Error && !finding.is_silent && finding.code != "proof-failed" &&
         (finding.module == module || finding.module.empty());
}

struct Proof {
  Trial trial;
  bool is_repaired = false;
};

// First as things are, since the rules may be wrong. Then, if they have a repair, with that.
Proof prove(const workers::Words& command, const doctor::Facts& facts, const doctor::Diagnosis& diagnosis,
            double seconds) {
  // A proof must not take the whole GPU.
  Environment environment = facts.environment;
  environment.insert({{"TF_FORCE_GPU_ALLOW_GROWTH", "true"}, {"XLA_PYTHON_CLIENT_PREALLOCATE", "false"}});
  const Trial trial = run_trial({command, environment}, seconds);
  if (trial.problem.empty() || diagnosis.changes.empty()) return {trial, false};
  return {run_trial({command, changed(environment, diagnosis.changes)}, seconds), true};
}

void add_proof(doctor::Diagnosis& diagnosis, const Proof& proof, const std::string& subject,
               const std::string& module) {
  for (Finding& finding : diagnosis.findings) {
    if (!proof.trial.problem.empty() || !is_about(finding, module) ||
        (proof.is_repaired && finding.is_repaired)) {
      continue;
    }
    finding.severity = Severity::Warning;
    finding.message += " The live proof passed all the same.";
  }
  diagnosis.findings.push_back(finding_of(proof.trial, subject, module, proof.is_repaired));
}

}  // namespace

std::string prove_kernels_here() {
  nlohmann::json result;
  try {
    const gpu::DriverProbe& probe = gpu::probe_driver();
    if (probe.driver == nullptr) throw failure(probe.problem, probe.hint);
    std::vector<std::string> proved;
    for (const gpu::GpuInfo& gpu : gpu::list_gpus(*probe.driver)) {
      result["gpus"].push_back({gpu.name, gpu.uuid, gpu.capability});
      if (cuda::kernel_image() == nullptr || gpu.capability < cuda::kOldestCapability) continue;
      open_checked(*probe.driver, gpu,
                   gpu.capability >= cuda::kTensorCoreCapability ? Precision::Tf32 : Precision::Fp32);
      proved.push_back(gpu.name);
    }
    if (!result.contains("gpus")) {
      throw failure("the NVIDIA driver lists no GPU", "compare with nvidia-smi -L");
    }
    result["device"] = join(proved);
  } catch (const Error& error) {
    result["problem"] = error.what();
    result["hint"] = error.hint();
    result["is_fault"] = !gpu::probe_driver().sees_no_gpu;
  }
  result["maps"] = doctor::Tree(std::nullopt, "/").text("/proc/self/maps");
  return fmt::format("{}{}\n", kProofMark, json_text(result));
}

doctor::Diagnosis diagnose_and_prove(doctor::Facts& facts, double seconds) {
  doctor::Diagnosis diagnosis = doctor::diagnose_and_link(facts);
  const Proof own = prove({"/proc/self/exe", "doctor", kProveKernelsFlag}, facts, diagnosis, seconds);
  const nlohmann::json& result = own.trial.result;
  if (facts.host.gpus.empty() && result.contains("gpus")) {
    for (const nlohmann::json& gpu : result["gpus"]) facts.host.add_gpu(gpu[0], gpu[1], gpu[2]);
    facts.host.are_gpus_from_cuda = true;
    diagnosis = doctor::diagnose_and_link(facts);
  }
  // A driver that says that there is none is believed. One that crashes or hangs is a fault.
  if (!facts.host.has_gpu() && result.contains("problem") && !result.value("is_fault", false)) {
    return diagnosis;
  }
  add_proof(diagnosis, own, "Covey's own kernels", "");
  if (result.value("device", "-").empty()) {
    diagnosis.findings.back().message =
        "The driver starts. Covey's own kernels were not tried, as this build has none for this GPU.";
  }
  for (const doctor::Framework& framework : facts.frameworks) {
    if (!framework.cuda) continue;
    log::note(fmt::format("trying {} on the GPU", framework.title));
    // -B leaves no bytecode in the environment.
    add_proof(diagnosis,
              prove({facts.python.program, "-B", "-c", kProofScript, framework.module, "gpu"}, facts,
                    diagnosis, seconds),
              framework.title, framework.module);
  }
  doctor::sort_by_severity(diagnosis.findings);
  return diagnosis;
}

}  // namespace covey
