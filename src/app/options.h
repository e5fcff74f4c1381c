// What each use case is asked to do, as plain values.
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

// Which folder a run goes in, and whether it goes on from what is there.
struct FolderOptions {
  std::optional<Path> out;
  bool resume = false;
};

struct RunOptions {
  FolderOptions folder;
  std::optional<int> parallel;
  std::vector<std::string> sweeps;
};

// One of a run's models.
struct ModelChoice {
  Path run;
  std::optional<std::string> client;
  bool is_best = false;
};

struct PredictOptions {
  ModelChoice model;
  Path data;
  std::optional<Path> out;
  std::string device = "auto";
};

struct ServerOptions {
  JobOptions job;
  FolderOptions folder;
  std::string device = "cpu";  // where data.test is scored
  Path ca;
};

struct SiteOptions {
  std::optional<Path> identity;
  std::optional<std::string> token;
  std::optional<std::string> server;
  std::optional<Path> out;
  bool stays = false;
};

struct DoctorOptions {
  std::optional<std::string> python;
  std::optional<Path> root;
  std::vector<std::string> variables;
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
