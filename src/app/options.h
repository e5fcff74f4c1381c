// The command line, as plain values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace covey {

// Of every command that reads a job.
struct JobOptions {
  Path file;
  std::vector<std::string> overrides;
  std::vector<std::string> swept;  // further overrides, for one run of a sweep
  std::optional<int> clients;
  std::string device = "auto";
  std::optional<std::string> gpus;
};

struct RunOptions {
  std::optional<Path> out;
  bool resume = false;
  std::optional<int> parallel;
  std::vector<std::string> sweeps;
  bool explain = false;
  bool profile = false;
  bool check = false;
  bool json = false;
  bool loopback = false;
};

struct DoctorOptions {
  std::optional<std::string> python;
  std::optional<Path> root;
  std::vector<std::string> variables;
  bool json = false;
  bool fix = false;
  bool undo = false;
  bool quick = false;
  int seconds = 180;  // for each part of the live proof
};

struct ExecOptions {
  std::string gpus = "all";
  std::optional<std::string> gpu_memory;
  std::vector<std::string> command;
};

}  // namespace covey
