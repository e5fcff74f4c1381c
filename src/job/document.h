// A YAML file as a plain tree that remembers where each value came from.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace covey {

struct Document {
  enum class Kind { Null, Scalar, List, Map };

  Kind kind = Kind::Null;
  std::string key;   // its name in the enclosing map
  std::string text;  // of a scalar
  bool is_quoted = false;
  std::string origin;  // "job.yaml:12" or "--set"
  std::vector<Document> children;

  static Document scalar(std::string text);
  static Document map();
  static Document list(const std::vector<std::string>& items);

  const Document* find(std::string_view child_key) const;

  // Puts `value` at a dotted path, making maps on the way.
  void set(std::string_view path, Document value);

  void erase(std::string_view child_key);

  // Whether a scalar without quotes is text, and not a number or a truth value.
  bool reads_as_text() const;

  std::string to_yaml() const;

  // Every leaf by its dotted path. A list is one leaf.
  std::map<std::string, std::string> flattened() const;
};

// Refuses a file over 64 MiB or 16 levels, and a key given twice.
Document read_document(const Path& path);

// The same, of text that came from `origin`.
Document parse_document(const std::string& text, const std::string& origin);

// Applies "key.path=value", where the value is YAML. `flag` is its origin.
void apply_override(Document& document, const std::string& assignment, const std::string& flag);

}  // namespace covey
