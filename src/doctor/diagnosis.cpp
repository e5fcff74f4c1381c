#include "doctor/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

constexpr size_t kMostChanges = 32;

// From the hardware up, so that a cause comes before what follows from it.
constexpr std::array kRules{check_kernel_driver,     check_nodes,
                            check_permissions,       check_fabric_manager,
                            check_variables,         check_libcuda,
                            check_cpu_builds,        check_driver_age,
                            check_gpu_code,          check_wheel_collisions,
                            check_missing_libraries, check_cudnn_holes,
                            check_second_copies,     check_symbols,
                            check_releases,          check_ptxas,
                            check_libdevice,         explain_log_lines};

Findings apply_rules(const Facts& facts, const std::vector<Change>& changes = {}) {
  const Tree::Supposing linked(facts.tree, links_of(changes));
  const Setup setup{facts, changed(facts.environment, changes)};
  Findings findings;
  for (const auto rule : kRules) rule(setup, findings);
  return findings;
}

int weight_of(const Findings& findings) {
  int weight = 0;
  for (const Finding& finding : findings) {
    weight += static_cast<int>(finding.parts.size()) * (finding.severity == Severity::Error     ? 2
                                                        : finding.severity == Severity::Warning ? 1
                                                                                                : 0);
  }
  return weight;
}

bool is_among(const Finding& finding, const std::string& part, const Findings& others) {
  return std::ranges::any_of(others, [&](const Finding& other) {
    return other.code == finding.code && other.module == finding.module &&
           std::ranges::count(other.parts, part) > 0;
  });
}

// The remedy that clears a part of its finding, and leaves the least. Finding one library may show that it
// lacks another, so a step need not be an improvement by itself.
std::optional<Change> best_step(const Facts& facts, const std::vector<Change>& made) {
  for (const Finding& finding : apply_rules(facts, made)) {
    std::optional<Change> best;
    int least = INT32_MAX;
    for (const Change& remedy : finding.remedies) {
      if (std::ranges::count(made, remedy) > 0) continue;
      if (!remedy.links.empty() && facts.links_home.empty()) continue;
      std::vector<Change> tried = made;
      tried.push_back(remedy);
      const Findings after = apply_rules(facts, tried);
      const bool helps = !std::ranges::all_of(
          finding.parts, [&](const std::string& part) { return is_among(finding, part, after); });
      if (!helps || weight_of(after) >= least) continue;
      least = weight_of(after);
      best = remedy;
    }
    if (best) return best;
  }
  return std::nullopt;
}

std::vector<Change> find_repair(const Facts& facts) {
  std::vector<Change> changes;
  while (changes.size() < kMostChanges) {
    const std::optional<Change> step = best_step(facts, changes);
    if (!step) break;
    changes.push_back(*step);
  }
  if (changes.empty()) return changes;
  int reached = badness(facts, changes);
  if (reached >= badness(facts)) return {};
  for (size_t index = changes.size(); index-- > 0;) {
    std::vector<Change> fewer = changes;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(index));
    if (const int without = badness(facts, fewer); without <= reached) {
      std::tie(changes, reached) = std::pair(fewer, without);
    }
  }
  // One framework is never mended at another's cost.
  const Findings before = apply_rules(facts);
  for (const Finding& finding : apply_rules(facts, changes)) {
    const auto had_fault = [&](const Finding& other) {
      return other.severity == Severity::Error && other.module == finding.module;
    };
    if (finding.severity == Severity::Error && std::ranges::none_of(before, had_fault)) return {};
  }
  return changes;
}

}  // namespace

int badness(const Facts& facts, const std::vector<Change>& changes) {
  return weight_of(apply_rules(facts, changes));
}

Diagnosis diagnose(const Facts& facts) {
  Diagnosis diagnosis{apply_rules(facts), find_repair(facts)};
  const Findings left =
      diagnosis.changes.empty() ? diagnosis.findings : apply_rules(facts, diagnosis.changes);
  for (Finding& finding : diagnosis.findings) {
    finding.is_repaired = std::ranges::none_of(
        finding.parts, [&](const std::string& part) { return is_among(finding, part, left); });
    if (!finding.is_repaired) continue;
    std::vector<Change> own = diagnosis.changes;
    std::erase_if(own, [&](const Change& change) {
      return std::ranges::count(finding.remedies, change.variable, &Change::variable) == 0;
    });
    finding.fix = shell_command(facts.environment, own.empty() ? diagnosis.changes : own);
  }
  for (Finding finding : left) {
    if (finding.severity != Severity::Error || is_among(finding, finding.parts.front(), diagnosis.findings)) {
      continue;
    }
    finding.message = "After the repair: " + finding.message;
    diagnosis.findings.push_back(finding);
  }
  if (!facts.host.has_gpu()) {
    // As on a laptop or a login node. What is installed and not found will still be so on the machine that
    // has one.
    std::erase_if(diagnosis.findings, [](const Finding& finding) {
      return !finding.is_repaired && finding.code != "wheels-collide";
    });
  }
  for (const auto& [path, trouble] : facts.tree.troubles()) {
    diagnosis.findings.push_back(
        {"unreadable", Severity::Note, fmt::format("{} {}.", path.string(), trouble), {path}, ""});
  }
  sort_by_severity(diagnosis.findings);
  return diagnosis;
}

void sort_by_severity(Findings& findings) {
  std::ranges::stable_sort(findings, {}, &Finding::severity);
}

const Finding* first_error(const Findings& findings, Among among) {
  const auto found = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.severity == Severity::Error && (among == Among::All || !finding.is_repaired);
  });
  return found != findings.end() ? &*found : nullptr;
}

}  // namespace covey::doctor
