#include "base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

#include "base/text.h"

namespace covey::log {
namespace {

struct Console {
  std::mutex mutex;
  bool quiet = false;
  bool status_showing = false;
};

thread_local int hushes = 0;

Console& console() {
  static Console instance;
  return instance;
}

void show(const std::string& text, bool is_status) {
  const std::lock_guard lock(console().mutex);
  const std::string erase = console().status_showing ? "\r\x1b[K" : "";
  console().status_showing = is_status;
  // A closed stderr must not end a run.
  (void)std::fputs((erase + text + (is_status ? "" : "\n")).c_str(), stderr);
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void set_quiet(bool quiet) {
  console().quiet = quiet;
}

Hush::Hush() {
  ++hushes;
}

Hush::~Hush() {
  --hushes;
}

bool on_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void note(std::string_view text) {
  if (!console().quiet && hushes == 0) show(printable(text), false);
}

void warning(std::string_view text) {
  warning(text, {});
}

void warning(std::string_view text, const std::vector<std::string>& quoted) {
  if (hushes > 0) return;
  std::string message = "warning: " + printable(text);
  for (const std::string& line : quoted) message += "\n  | " + printable(line);
  show(message, false);
}

void error(std::string_view cause, std::string_view hint, bool is_failure) {
  show((is_failure ? "error: " : "") + printable(cause) + (hint.empty() ? "" : "\n hint: " + printable(hint)),
       false);
}

void status(std::string_view text) {
  // A line that wraps could not be erased.
  if (!console().quiet) show(printable(text).substr(0, terminal_columns() - 1), true);
}

}  // namespace covey::log
