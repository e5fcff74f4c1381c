// The one way to fail: a cause, a next step and an exit status.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace covey {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitBySignal = 128;  // plus the signal's number

class Error : public std::runtime_error {
 public:
  Error(int exit_status, const std::string& cause, std::string hint)
      : std::runtime_error(cause), exit_status_(exit_status), hint_(std::move(hint)) {}

  int exit_status() const { return exit_status_; }
  bool is_stop() const { return exit_status_ > kExitBySignal; }  // by a signal
  const std::string& hint() const { return hint_; }

 private:
  int exit_status_;
  std::string hint_;
};

inline Error bad_input(const std::string& cause, std::string hint) {
  return {kExitBadInput, cause, std::move(hint)};
}

inline Error failure(const std::string& cause, std::string hint) {
  return {kExitFailed, cause, std::move(hint)};
}

// The exception itself or, for one that came from a library, an Error that stands for it.
inline Error as_error(const std::exception& error) {
  if (const auto* own = dynamic_cast<const Error*>(&error)) return *own;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return failure("out of memory", "free some memory, or lower --parallel or local.batch");
  }
  return failure(error.what(), "if the cause is not plain from this, please report it with the job file");
}

// Checks an invariant that no input should be able to break.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) {
    throw failure(fmt::format("internal error: expected that {}", invariant),
                  "this is a bug in Covey; please report it with the job file");
  }
}

}  // namespace covey
