#include "net/gate/budget_ledger.h"

#include <algorithm>

#include "base/error.h"
#include "net/audit_log.h"

namespace covey::net {

BudgetLedger::BudgetLedger(const Path& identity, const PrivacyBudget& budget)
    : budget_(budget), journal_(identity / "budget.jsonl", [this](std::string_view line) {
        const Json entry = parse_journal_line(line, journal_.path());
        const PrivacyCharge charge{{entry.at("noise_multiplier"), entry.at("rate")}, entry.at("uses")};
        if (!(charge.mechanism.deviation > 0 && charge.mechanism.rate > 0 && charge.mechanism.rate <= 1) ||
            charge.uses < 1 || charge.uses > INT32_MAX)
          throw bad_input(journal_.path().string() + " has an impossible charge", "restore it from a copy");
        spent_ = with(std::move(spent_), charge);
      }) {
  if (!std::filesystem::exists(journal_.path())) {
    AuditLog::read(identity, [&](const Json& entry) {
      if (!entry.contains("budget")) return;
      throw bad_input(
          fmt::format("{} is missing, and this identity has had a privacy budget", journal_.path().string()),
          "restore it from a copy; an empty file there would start the budget again");
    });
    File(journal_.path(), File::Mode::Append, 0600).sync();
    sync_folder(identity);
  }
  journal_.catch_up();
}

BudgetLedger::Uses BudgetLedger::with(Uses uses, const PrivacyCharge& charge) {
  uses[{charge.mechanism.deviation, charge.mechanism.rate}] += charge.uses;
  return uses;
}

double BudgetLedger::epsilon_of(const Uses& uses) const {
  std::vector<PrivacyCharge> charges;
  charges.reserve(uses.size());
  for (const auto& [mechanism, count] : uses) charges.push_back({{mechanism.first, mechanism.second}, count});
  return epsilon_of_charges(charges, budget_.delta);
}

double BudgetLedger::epsilon(const std::optional<PrivacyCharge>& further) {
  journal_.catch_up();
  return epsilon_of(further ? with(spent_, *further) : spent_);
}

bool BudgetLedger::is_within_budget(const PrivacyCharge& charge) {
  const Uses next = with(spent_, charge);
  const auto is_covered = [&](const auto& entry) {
    return affordable_.contains(entry.first) && entry.second <= affordable_.at(entry.first);
  };
  if (std::ranges::all_of(next, is_covered)) return true;
  for (const double growth : {2.0, 1.25, 1.05, 1.0}) {
    Uses ahead = next;
    for (auto& [mechanism, count] : ahead) count = static_cast<int64_t>(growth * static_cast<double>(count));
    if (epsilon_of(ahead) > budget_.epsilon) continue;
    affordable_ = std::move(ahead);
    return true;
  }
  return false;
}

bool BudgetLedger::spend(const PrivacyCharge& charge, const std::string& purpose) {
  bool is_spent = false;
  journal_.append([&]() -> std::optional<std::string> {
    is_spent = is_within_budget(charge);
    if (!is_spent) return std::nullopt;
    return journal_line({{"for", purpose},
                         {"noise_multiplier", charge.mechanism.deviation},
                         {"rate", charge.mechanism.rate},
                         {"uses", charge.uses}});
  });
  return is_spent;
}

}  // namespace covey::net
