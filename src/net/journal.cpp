#include "net/journal.h"

#include <fstream>

#include "base/error.h"
#include "base/json.h"

namespace covey::net {
namespace {

constexpr int kJournalFormat = 1;

}  // namespace

void Journal::catch_up() {
  if (!std::filesystem::exists(path_)) return;
  require_readable(path_);
  std::ifstream file(path_, std::ios::binary);
  file.seekg(taken_bytes_);
  // A last line with no end was cut short by a crash, before anything was done on the strength of it.
  for (std::string line; std::getline(file, line) && !file.eof(); ++taken_lines_) {
    try {
      take_(line);
    } catch (const Json::exception&) {
      throw bad_input(fmt::format("{} is damaged at line {}", path_.string(), taken_lines_ + 1),
                      "restore it from a copy");
    }
    taken_bytes_ += std::ssize(line) + 1;
  }
}

void Journal::append(const std::function<std::optional<std::string>()>& next, bool syncs) {
  const File file(path_, File::Mode::Append, 0600);
  file.lock();
  if (file.size() < taken_bytes_)
    throw bad_input(path_.string() + " was cut short or removed while it was in use",
                    "restore it from a copy");
  if (file.size() > taken_bytes_) catch_up();
  const std::optional<std::string> line = next();
  if (!line) return;
  if (file.size() > taken_bytes_) file.truncate(taken_bytes_);
  file.write(*line + "\n");
  if (syncs) file.sync();
  if (taken_bytes_ == 0) sync_folder(path_.parent_path());
  take_(*line);
  taken_bytes_ += std::ssize(*line) + 1;
  ++taken_lines_;
}

Json parse_journal_line(std::string_view line, const Path& path) {
  Json content = Json::parse(line);
  if (content.at("format") <= kJournalFormat) return content;
  throw bad_input(path.string() + " is from a newer version of Covey", "upgrade Covey");
}

std::string journal_line(Json content) {
  content["format"] = kJournalFormat;
  return json_text(content);
}

}  // namespace covey::net
