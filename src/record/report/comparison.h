// Several runs as a study reports them: those that differ only in their seed are one setting.
#pragma once

#include "record/report/history.h"

namespace covey::report {

struct OverSeeds {
  double mean = 0;
  std::optional<double> deviation = {};  // of a sample, so not of one run
};

struct Setting {
  std::string label;
  bool is_reference = false;  // each client alone, or all the data pooled
  int runs = 0;
  int unfinished = 0;  // of those; they have no part in the rest
  std::map<std::string, std::vector<Bucket>> curves =
      {};  // the mean over its runs, and the least and greatest
  std::map<std::string, OverSeeds> finals = {};
  std::optional<OverSeeds> worst_client = {};  // these are by the comparison's metric
  int reached = 0;                             // how many of its runs got to the target
  double rounds_to_target = 0;                 // the means over those
  std::optional<double> bytes_to_target = {};
};

struct Comparison {
  std::string metric;  // the name of a curve
  double target = 0;
  std::vector<std::string> scores;  // all the curves that are compared, that one first
  std::vector<Setting> settings;    // the best first
};

// Empty for a single run, or runs that were not scored. With no `metric`, it takes the one that the jobs
// name, and with no `target` the worst of the runs' best scores. Throws bad input if no run has that metric.
std::optional<Comparison> compare(std::span<const History> runs, const std::string& metric,
                                  std::optional<double> target);

}  // namespace covey::report
