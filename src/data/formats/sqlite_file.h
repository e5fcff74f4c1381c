// A SQLite database that may come from anyone, opened only to be read.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "data/formats/unpack.h"

struct sqlite3;

namespace covey {

constexpr std::string_view kSqliteMagic{"SQLite format 3\0", 16};

class SqliteFile {
 public:
  using Row = std::vector<std::string_view>;

  // The file may be compressed with xz or lzma.
  explicit SqliteFile(const Path& path);

  // Visits the named columns of each row, in stored order. Throws bad input with `hint` if one is missing.
  void scan(const std::string& table, const std::vector<std::string>& columns, const char* hint,
            const std::function<void(const Row&)>& visit) const;

 private:
  void open(const std::string& uri);
  Error damaged(const std::string& detail) const;

  std::string name_;
  int64_t bytes_;
  Unpacked unpacked_;  // must outlive the connection
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace covey
