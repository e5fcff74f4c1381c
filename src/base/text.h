// Small helpers for messages.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace covey {

// Escapes control characters and bytes that are not UTF-8, so that a name from a file cannot drive the
// terminal.
std::string printable(std::string_view text);

// The text in quotes, cut short if it is long.
std::string in_quotes(std::string_view text);

// Of ASCII letters.
std::string lower_case(std::string_view text);

// Without the spaces, tabs and line ends around it.
std::string trimmed(std::string_view text);

// The value on the first line of the form "KEY SEPARATOR VALUE", or nothing.
std::string field_of(std::string_view text, std::string_view key, char separator);

// The text as one word of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// The first names of a list that may be long, made printable.
std::string first_few(const std::vector<std::string>& names);

// Keeps empty parts.
std::vector<std::string> split(std::string_view text, char separator);

// As a shell splits a command, with its quotes and backslashes, and no expansion. Empty if a quote is open.
std::optional<std::vector<std::string>> split_words(std::string_view text);

// Replaces each {NAME} that has a value, in one pass. Other braces stay.
std::string replace_marks(std::string_view text, const std::map<std::string, std::string>& values);

// The candidate that `word` most likely misspells, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates);

// Whether JSON has more levels than this. Copying or printing such a value could exhaust the stack.
bool nests_deeper(std::string_view json, int most);

// Parses the whole text as a decimal number.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

}  // namespace covey
