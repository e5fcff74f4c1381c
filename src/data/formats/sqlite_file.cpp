#include "data/formats/sqlite_file.h"

#include <sqlite3.h>

#include <cctype>

#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"

namespace covey {
namespace {

constexpr int kLongestRow = 64 * kMiB;

int64_t big_endian(std::string_view bytes) {
  int64_t value = 0;
  for (const unsigned char byte : bytes) value = value * 256 + byte;
  return value;
}

int64_t size_claimed_by(const std::string& name, std::string_view start) {
  if (!start.starts_with(kSqliteMagic) || start.size() < 100) {
    throw bad_input(fmt::format("{} is compressed, and does not hold a SQLite database", name),
                    "unpack it with xz -d or tar xf");
  }
  const int64_t page_bytes = big_endian(start.substr(16, 2));
  return (page_bytes == 1 ? 65536 : page_bytes) * big_endian(start.substr(28, 4));
}

// An immutable database needs no locks or side files, so its folder may be read-only.
std::string immutable_uri(const Path& path) {
  std::string uri = "file:";
  for (const unsigned char letter : path.string()) {
    uri += std::isalnum(letter) != 0 ? std::string(1, static_cast<char>(letter))
                                     : fmt::format("%{:02x}", letter);
  }
  return uri + "?immutable=1";
}

}  // namespace

SqliteFile::SqliteFile(const Path& path)
    : name_(printable(path.string())), bytes_(require_readable(path)), database_(nullptr, sqlite3_close) {
  if (is_xz_or_lzma(start_of_file(path, 16))) {
    unpacked_ = unpack(path, [&](std::string_view start) { return size_claimed_by(name_, start); });
    bytes_ = unpacked_.size;
    auto* bytes = static_cast<unsigned char*>(unpacked_.memory.get());
    bytes[18] = bytes[19] = 1;  // SQLite reads from memory only what is marked as having no write-ahead log
    open(":memory:");
    if (sqlite3_deserialize(database_.get(), "main", bytes, bytes_, bytes_, SQLITE_DESERIALIZE_READONLY) !=
        SQLITE_OK) {
      throw damaged(sqlite3_errmsg(database_.get()));
    }
  } else {
    std::error_code no_log;
    if (std::filesystem::file_size(path.string() + "-wal", no_log) > 0 && !no_log) {
      throw bad_input(fmt::format("{} has changes that are still in its -wal file", name_),
                      "close the program that writes it, or open and close it once with sqlite3");
    }
    open(immutable_uri(path));
  }
  // A schema can hold code: views, virtual tables and computed columns.
  sqlite3* database = database_.get();
  sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_drop_modules(database, nullptr);
  sqlite3_limit(database, SQLITE_LIMIT_LENGTH, static_cast<int>(std::min<int64_t>(kLongestRow, bytes_)));
  if (sqlite3_exec(database, "PRAGMA cell_size_check = ON; SELECT 1 FROM sqlite_schema LIMIT 1", nullptr,
                   nullptr, nullptr) != SQLITE_OK) {
    throw damaged(sqlite3_errmsg(database));
  }
}

void SqliteFile::open(const std::string& uri) {
  sqlite3* database = nullptr;
  const int status = sqlite3_open_v2(uri.c_str(), &database,
                                     SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(database);
  if (status != SQLITE_OK) throw damaged(sqlite3_errstr(status));
}

Error SqliteFile::damaged(const std::string& detail) const {
  return bad_input(fmt::format("{} is damaged: {}", name_, printable(detail)),
                   "copy or download the file again");
}

void SqliteFile::scan(const std::string& table, const std::vector<std::string>& columns, const char* hint,
                      const std::function<void(const Row&)>& visit) const {
  const std::string query = fmt::format("SELECT {} FROM {} NOT INDEXED", join(columns), table);
  sqlite3_stmt* statement = nullptr;
  int status = sqlite3_prepare_v2(database_.get(), query.c_str(), -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (status != SQLITE_OK) {
    throw bad_input(fmt::format("{}: expected a table '{}' with {}: {}", name_, table, join(columns),
                                printable(sqlite3_errmsg(database_.get()))),
                    hint);
  }
  // Pages that point to each other, or computed columns, could give rows without end. The margin is for
  // numbers, which are longer as text.
  int64_t bytes_left = 4 * bytes_;
  int64_t rows = 0;
  Row row(columns.size());
  for (; (status = sqlite3_step(statement)) == SQLITE_ROW; ++rows) {
    for (int column = 0; column < std::ssize(row); ++column) {
      // Asking for text converts a database in UTF-16.
      const void* value = sqlite3_column_type(statement, column) == SQLITE_BLOB
                              ? sqlite3_column_blob(statement, column)
                              : sqlite3_column_text(statement, column);
      row[column] = value == nullptr ? ""
                                     : std::string_view(static_cast<const char*>(value),
                                                        sqlite3_column_bytes(statement, column));
      bytes_left -= std::ssize(row[column]) + 1;
    }
    if (bytes_left < 0) {
      throw damaged(fmt::format("by row {}, '{}' has given more than the file can hold", rows + 1, table));
    }
    visit(row);
  }
  if (status != SQLITE_DONE) {
    throw damaged(fmt::format("at row {} of '{}': {}", rows + 1, table, sqlite3_errmsg(database_.get())));
  }
}

}  // namespace covey
