// Options that several commands have. CLI11 compiles slowly, so all that uses it is part of main.cpp's unit.
#pragma once

#include <CLI/CLI.hpp>

#include "base/log.h"

namespace covey {

inline CLI::Validator at_least_one() {
  return CLI::Range(1, INT32_MAX).description("");
}

inline void add_quiet_flag(CLI::App& command) {
  command.add_flag_callback(
      "--quiet", [] { log::set_quiet(true); }, "Show only warnings, errors and the result");
}

inline void add_set_option(CLI::App& command, std::vector<std::string>& overrides, const std::string& file) {
  command.add_option("--set", overrides, "Override a key of the " + file + "; repeatable")
      ->type_name("KEY.PATH=VALUE")
      ->allow_extra_args(false)
      ->take_all();
}

}  // namespace covey
