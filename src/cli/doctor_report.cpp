#include "cli/doctor_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "doctor/gpu_models.h"
#include "doctor/nvidia_files.h"
#include "doctor/xla_search.h"

namespace covey {
namespace {

using Report = nlohmann::ordered_json;

constexpr std::array kSeverities{"error", "warning", "note"};

Report known(const std::string& text) {
  return text.empty() ? Report() : Report(text);
}

// By name, the file that would load and what leads to it.
Report files_of(const doctor::Facts& facts, const doctor::Startup& startup) {
  Report files = Report::object();
  for (const doctor::Loaded& file : startup.process.loaded()) {
    const std::string name = file.path.filename();
    if (doctor::part_of(name).empty() || files.contains(name)) continue;
    files[name] = {
        {"path", file.path}, {"by", file.source}, {"version", known(release_of(facts, file.path).text)}};
  }
  if (startup.framework == nullptr || !startup.framework->uses_xla()) return files;
  const doctor::XlaChoice choice = search_as_xla(facts, startup);
  for (const auto& [name, file] :
       {std::pair("ptxas", choice.ptxas), std::pair("libdevice", choice.libdevice)}) {
    if (file) {
      files[name] = {{"path", file->path},
                     {"by", file->variable.empty() ? "XLA's search" : file->variable},
                     {"version", known(file->version.text)}};
    }
  }
  return files;
}

Report describe_facts(const doctor::Facts& facts) {
  const doctor::Host& host = facts.host;
  const std::vector<doctor::Startup> startups = simulate_startups(facts, facts.environment);
  Report report = {{"gpus", Report::array()},
                   {"driver", known(host.driver.text)},
                   {"files", files_of(facts, startups.front())},
                   {"container", host.container.has_value()},
                   {"wsl", host.is_wsl},
                   {"jetson", host.jetson ? Report(host.jetson->release.text) : Report()},
                   {"toolkits", Report::array()},
                   {"python", known(facts.python.program)},
                   {"python_kind", known(facts.python.kind)},
                   {"is_fixed", !facts.fix.modules.empty() || !facts.fix.links.empty()},
                   {"frameworks", Report::array()}};
  for (const gpu::GpuInfo& gpu : host.gpus) {
    report["gpus"].push_back(
        {{"name", gpu.name},
         {"capability", known(gpu.capability > 0 ? doctor::capability_text(gpu.capability) : "")}});
  }
  for (const doctor::Toolkit& toolkit : host.toolkits) {
    report["toolkits"].push_back({{"path", toolkit.folder}, {"version", known(toolkit.version.text)}});
  }
  for (const doctor::Framework& framework : facts.frameworks) {
    const auto startup = std::ranges::find(startups, &framework, &doctor::Startup::framework);
    report["frameworks"].push_back(
        {{"module", framework.module},
         {"name", framework.title},
         {"cuda", known(framework.cuda.text)},
         {"files", startup != startups.end() ? files_of(facts, *startup) : Report::object()}});
  }
  return report;
}

// With `before` in front, or nothing if it is unknown.
std::string shown(const Report& text, const char* before = "") {
  return text.is_null() ? "" : before + printable(text.get<std::string>());
}

void print_files(const Report& files) {
  for (const auto& [name, file] : files.items()) {
    // cuDNN's many parts would drown the rest.
    if (!name.starts_with("libcudnn_")) {
      fmt::print("  {}{}, by {}\n", shown(file["path"]), shown(file["version"], " "), shown(file["by"]));
    }
  }
}

void print_facts(const Report& facts) {
  for (const Report& gpu : facts["gpus"]) {
    fmt::print("GPU: {}{}\n", shown(gpu["name"]), shown(gpu["capability"], ", compute capability "));
  }
  fmt::print("Kernel driver: {}{}{}{}\n", facts["driver"].is_null() ? "not seen" : shown(facts["driver"]),
             facts["container"] ? "; in a container" : "", facts["wsl"] ? "; under WSL" : "",
             shown(facts["jetson"], "; Jetson, L4T "));
  print_files(facts["files"]);
  for (const Report& toolkit : facts["toolkits"]) {
    fmt::print("Toolkit: {}{}\n", shown(toolkit["path"]), shown(toolkit["version"], " "));
  }
  if (facts["python"].is_null()) return fmt::print("Python: none on PATH; name one with --python\n");
  fmt::print("Python: {} ({}){}{}\n", shown(facts["python"]), shown(facts["python_kind"]),
             facts["is_fixed"] ? ", with Covey's fix" : "",
             facts["frameworks"].empty() ? ", with no TensorFlow, PyTorch or JAX" : "");
  for (const Report& framework : facts["frameworks"]) {
    fmt::print("{}, {}\n", shown(framework["name"]),
               framework["cuda"].is_null() ? "without CUDA" : shown(framework["cuda"], "for CUDA "));
    print_files(framework["files"]);
  }
}

std::string conclusion(const doctor::Facts& facts, const doctor::Findings& findings) {
  if (doctor::first_error(findings) != nullptr) {
    const bool can_repair = std::ranges::any_of(findings, &doctor::Finding::is_repaired);
    const char* extent =
        doctor::first_error(findings, doctor::Among::Unrepaired) == nullptr ? "this" : "a part of this";
    return std::string("fault: start with the first error.") +
           (can_repair
                ? fmt::format(" `covey exec -- COMMAND` and Covey's workers repair {} by themselves{}.",
                              extent,
                              facts.frameworks.empty() ? "" : ", and `covey doctor --fix` makes that last")
                : "");
  }
  if (!facts.host.has_gpu()) {
    return "no-gpu: this machine shows no NVIDIA GPU. In a container or a batch job, ask for one when you "
           "start it.";
  }
  if (facts.frameworks.empty()) {
    return "ok: the machine shows no fault. No framework was looked at; if yours is in another Python, name "
           "that with --python.";
  }
  const bool is_proved = std::ranges::count(findings, "proof-passed", &doctor::Finding::code) > 0;
  return fmt::format(
      "ok: {}. If the GPU is idle while a program runs, that is the program's doing: it may leave its model "
      "on the CPU, or feed the GPU "
      "too little at a time.",
      is_proved ? "the GPU works" : "the files show no fault, though nothing was run");
}

}  // namespace

void print_diagnosis(const doctor::Facts& facts, const doctor::Diagnosis& diagnosis,
                     const std::vector<Path>& changed, bool json) {
  const doctor::Findings& findings = diagnosis.findings;
  Report report = {{"verdict", doctor::first_error(findings) != nullptr ? "fault"
                               : facts.host.has_gpu()                   ? "ok"
                                                                        : "no-gpu"},
                   {"findings", Report::array()},
                   {"facts", describe_facts(facts)},
                   {"changed", changed}};
  for (const doctor::Finding& finding : findings) {
    report["findings"].push_back({{"code", finding.code},
                                  {"severity", kSeverities.at(static_cast<size_t>(finding.severity))},
                                  {"message", finding.message},
                                  {"evidence", finding.evidence},
                                  {"fix", finding.fix},
                                  {"repairable", finding.is_repaired}});
  }
  if (json) return fmt::print("{}\n", json_text(report, 2));
  print_facts(report["facts"]);
  for (const Report& finding : report["findings"]) {
    fmt::print("\n{}: {} [{}]\n", shown(finding["severity"]), shown(finding["message"]),
               shown(finding["code"]));
    for (const Report& item : finding["evidence"]) fmt::print("    {}\n", shown(item));
    if (!shown(finding["fix"]).empty()) fmt::print("  fix: {}\n", shown(finding["fix"]));
  }
  fmt::print("\n{}\n", conclusion(facts, findings));
}

}  // namespace covey
