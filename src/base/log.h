// Messages for the person at the terminal. All go to stderr, from any thread.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::log {

// Silences notes and the status line. Warnings and errors still show.
void set_quiet(bool quiet);

// Silences notes and warnings from this thread while it lives, for work that repeats what another does aloud.
class Hush {
 public:
  Hush();
  Hush(const Hush&) = delete;
  Hush& operator=(const Hush&) = delete;
  ~Hush();
};

bool on_terminal();

void note(std::string_view text);
void warning(std::string_view text);

// A warning, with another program's lines under it.
void warning(std::string_view text, const std::vector<std::string>& quoted);
void error(std::string_view cause, std::string_view hint, bool is_failure);

// Shows a line that the next message replaces. Only for a terminal.
void status(std::string_view text);

}  // namespace covey::log
