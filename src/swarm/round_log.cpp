#include "swarm/round_log.h"

#include <fstream>

#include "base/checksum.h"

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
  std::ifstream file(path_, std::ios::binary);
  Mark mark;
  for (std::string line; mark.bytes < most_bytes && std::getline(file, line) && !file.eof();) {
    mark = mark.after(line + "\n");
  }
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
