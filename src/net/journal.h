// A file of JSON lines that only grows, and that several processes may share.
#pragma once

#include "net/stored_json.h"

namespace covey::net {

class Journal {
 public:
  // `take` is handed each line once, this process's own too, without its end. It may throw a JSON exception.
  Journal(Path path, std::function<void(std::string_view)> take)
      : path_(std::move(path)), take_(std::move(take)) {}

  // Takes the lines that are new. Throws bad input if one is damaged.
  void catch_up();

  // Catches up, and then adds the line that `next` gives, if any, with no other writer in between. With
  // `syncs`, the line is on the disk when this returns.
  void append(const std::function<std::optional<std::string>()>& next, bool syncs = true);

  const Path& path() const { return path_; }

 private:
  Path path_;
  std::function<void(std::string_view)> take_;
  int64_t taken_bytes_ = 0;
  int64_t taken_lines_ = 0;
};

// As JSON, or throws bad input if the line is from a later Covey.
Json parse_journal_line(std::string_view line, const Path& path);
std::string journal_line(Json content);

}  // namespace covey::net
