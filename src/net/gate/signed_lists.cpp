#include "net/gate/signed_lists.h"

namespace covey::net {

SignedLists::SignedLists(const Path& identity, const std::string& run)
    : journal_(identity / "survivors" / (run + ".jsonl"), [this](std::string_view line) {
        const Json entry = parse_journal_line(line, journal_.path());
        if (entry.contains("last_counted"))
          return static_cast<void>(states_.emplace(entry.at("sum"), entry.at("last_counted")));
        if (entry.contains("survivors") || !latest_)
          latest_ = std::make_shared<Names>(entry.at("survivors").get<Names>());
        lists_.emplace(entry.at("sum"), latest_);
      }) {}

SignedLists::Names SignedLists::of(const std::string& sum) {
  journal_.catch_up();
  return lists_.contains(sum) ? *lists_.at(sum) : Names();
}

void SignedLists::append(const std::function<std::optional<std::string>()>& next) {
  if (std::filesystem::create_directory(journal_.path().parent_path()))
    sync_folder(journal_.path().parent_path().parent_path());
  journal_.append(next);
}

bool SignedLists::record_state(const std::string& sum, int last_counted) {
  append([&] {
    return states_.contains(sum)
               ? std::nullopt
               : std::optional(journal_line({{"sum", sum}, {"last_counted", last_counted}}));
  });
  return states_.at(sum) == last_counted;
}

bool SignedLists::record(const std::string& sum, const Names& survivors, bool may_repeat) {
  bool may_sign = true;
  append([&]() -> std::optional<std::string> {
    if (lists_.contains(sum)) {
      may_sign = may_repeat && *lists_.at(sum) == survivors;
      return std::nullopt;
    }
    Json entry{{"sum", sum}};
    if (!latest_ || *latest_ != survivors) entry["survivors"] = survivors;
    return journal_line(entry);
  });
  return may_sign;
}

}  // namespace covey::net
