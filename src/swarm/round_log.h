// A peer's metrics.jsonl. Each line is its round's leader's, so every peer's file has the same bytes.
#pragma once

#include "base/files.h"

namespace covey::swarm {

class RoundLog {
 public:
  // A place between lines, with a checksum of all before it.
  struct Mark {
    int64_t bytes = 0;
    uint64_t checksum = 0;

    bool operator==(const Mark&) const = default;
    Mark after(std::string_view lines) const;
  };

  // Drops a last line that is not whole.
  explicit RoundLog(Path path);

  const Path& path() const { return path_; }
  Mark end() const { return end_; }
  bool has(const Mark& mark) const;

  // Writes lines in place of what follows `mark`, which the log has, and waits for the disk.
  void write_from(const Mark& mark, std::string_view lines);

 private:
  Mark scan(int64_t most_bytes) const;

  Path path_;
  File file_;
  Mark end_;
};

}  // namespace covey::swarm
