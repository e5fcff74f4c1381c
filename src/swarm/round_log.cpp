#include "swarm/round_log.h"

#include "base/checksum.h"
#include "record/log_lines.h"

namespace covey::swarm {

RoundLog::Mark RoundLog::Mark::after(std::string_view lines) const {
  Mark mark = *this;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    mark = {mark.bytes + std::ssize(line), checksum_of(line, mark.checksum)};
    lines.remove_prefix(line.size());
  }
  return mark;
}

RoundLog::RoundLog(Path path)
    : path_(std::move(path)), file_(path_, File::Mode::Append), end_(scan(INT64_MAX)) {
  file_.truncate(end_.bytes);
}

RoundLog::Mark RoundLog::scan(int64_t most_bytes) const {
  Mark mark;
  for_each_line(path_, 0, most_bytes, [&](std::string_view line) { mark = mark.after(line); });
  return mark;
}

bool RoundLog::has(const Mark& mark) const {
  return mark == end_ || (mark.bytes < end_.bytes && scan(mark.bytes) == mark);
}

void RoundLog::write_from(const Mark& mark, std::string_view lines) {
  end_ = mark;
  file_.truncate(mark.bytes);
  file_.write(lines);
  file_.sync();
  end_ = mark.after(lines);
}

}  // namespace covey::swarm
