#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/utf8.h"

namespace covey {
namespace {

// Edits needed to turn one word into the other. Letter case is free and a swap of neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i])) == std::tolower(static_cast<unsigned char>(b[j]));
  };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i - 1, j - 1) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i - 1, j - 2) && same(i - 2, j - 1)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// The number of letters left out, if `brief` shortens `full` as "lr" does "learning_rate".
std::optional<size_t> letters_omitted(std::string_view brief, std::string_view full) {
  if (brief.size() < 2 || full.empty() || brief[0] != full[0]) return std::nullopt;
  size_t matched = 0;
  for (const char letter : full) matched += matched < brief.size() && brief[matched] == letter ? 1 : 0;
  return matched == brief.size() ? std::optional(full.size() - matched) : std::nullopt;
}

// The bytes in the first character, or 0 if it is a control character or not UTF-8.
size_t printable_length(std::string_view text) {
  const std::optional<Character> first = first_character(text);
  return !first || first->code < 0x20 || (first->code >= 0x7f && first->code < 0xa0) ? 0 : first->bytes;
}

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 80;
  return fmt::format("'{}{}'", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

std::string trimmed(std::string_view text) {
  constexpr const char* kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kBlanks) + 1));
}

std::string field_of(std::string_view text, std::string_view key, char separator) {
  for (const std::string& line : split(text, '\n')) {
    const size_t place = line.find(separator);
    if (place != std::string::npos && trimmed(line.substr(0, place)) == key) {
      return trimmed(line.substr(place + 1));
    }
  }
  return "";
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./=+,").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + join(split(text, '\''), "'\\''") + "'";
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 16;
  constexpr size_t kLongest = 60;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    parts.push_back(printable(names[i].substr(0, kLongest)) + (names[i].size() > kLongest ? "..." : ""));
  }
  return join(parts) + (names.size() > kMostListed ? fmt::format(", ... ({} in all)", names.size()) : "");
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates) {
  word = word.substr(0, 64);
  std::optional<std::string> best;
  size_t best_distance = SIZE_MAX;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(word, candidate);
    const bool close = distance <= std::max<size_t>(1, std::max(word.size(), candidate.size()) / 3) ||
                       letters_omitted(word, candidate) || letters_omitted(candidate, word);
    if (close && distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

bool nests_deeper(std::string_view json, int most) {
  int depth = 0;
  bool in_text = false;
  for (size_t at = 0; at < json.size() && depth <= most; ++at) {
    if (json[at] == '\\') {
      ++at;
    } else if (json[at] == '"') {
      in_text = !in_text;
    } else if (!in_text) {
      depth += json[at] == '[' || json[at] == '{' ? 1 : json[at] == ']' || json[at] == '}' ? -1 : 0;
    }
  }
  return depth > most;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  return parse_whole<int64_t>(text);
}

std::optional<double> parse_number(std::string_view text) {
  return parse_whole<double>(text);
}

std::optional<std::vector<std::string>> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote == 0 && (letter == ' ' || letter == '\t' || letter == '\n')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes = letter == '\\' && at + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && (text[at + 1] == '"' || text[at + 1] == '\\')));
    if (escapes) {
      words.back() += text[++at];
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  return quote == 0 ? std::optional(words) : std::nullopt;
}

std::string replace_marks(std::string_view text, const std::map<std::string, std::string>& values) {
  std::string result;
  while (!text.empty()) {
    const auto mark = std::ranges::find_if(values, [&](const auto& entry) {
      return text.front() == '{' && text.starts_with("{" + entry.first + "}");
    });
    result += mark != values.end() ? mark->second : text.substr(0, 1);
    text.remove_prefix(mark != values.end() ? mark->first.size() + 2 : 1);
  }
  return result;
}

}  // namespace covey
