#include "net/audit_log.h"

#include "base/error.h"
#include "net/pki/certificates.h"
#include "net/pki/digest.h"

namespace covey::net {
namespace {

constexpr const char* kAuditFile = "audit.jsonl";

// A line ends with its hash, which so covers all of the line before it.
constexpr std::string_view kHashKey = R"(,"hash":")";
constexpr std::string_view kAfterHash = R"("})";

std::string_view covered_part(std::string_view line) {
  return line.substr(0, line.rfind(kHashKey));
}

std::string stated_hash(std::string_view line) {
  const size_t start = line.rfind(kHashKey);
  return start == std::string_view::npos ? "" : std::string(line.substr(start + kHashKey.size(), 64));
}

std::string chained(std::string_view covered, const std::string& previous_hash) {
  return fmt::format("{}{}{}{}", covered, kHashKey, in_hex(sha256(Pieces{previous_hash, {covered}})),
                     kAfterHash);
}

}  // namespace

AuditLog::AuditLog(const Path& folder)
    : journal_(folder / kAuditFile, [this](std::string_view line) { last_line_ = line; }) {}

void AuditLog::add(const char* event, Json facts, bool syncs) {
  const std::lock_guard lock(mutex_);
  journal_.append(
      [&] {
        facts["event"] = event;
        facts["time"] = format_time(now(), "%FT%TZ");
        std::string line = journal_line(facts);
        line.pop_back();
        return chained(line, stated_hash(last_line_));
      },
      syncs);
}

AuditLog::Reading AuditLog::read(const Path& folder, const std::function<void(const Json&)>& take) {
  Reading reading;
  Journal journal(folder / kAuditFile, [&](std::string_view line) {
    ++reading.entries;
    // An editor may have changed the lines' ends, which changes nothing that they say.
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (reading.first_broken == 0 && chained(covered_part(line), reading.last_hash) != line)
      reading.first_broken = reading.entries;
    reading.last_hash = stated_hash(line);
    try {
      take(parse_journal_line(line, folder / kAuditFile));
    } catch (const Json::exception&) {
      if (reading.first_broken == 0) reading.first_broken = reading.entries;
    }
  });
  journal.catch_up();
  return reading;
}

}  // namespace covey::net
