#include "app/sweep.h"

#include <algorithm>
#include <map>
#include <set>

#include "app/load_job.h"
#include "base/error.h"
#include "base/text.h"
#include "federation/algorithm.h"
#include "job/job_keys.h"

namespace covey {
namespace {

// Each run holds a few files open, and 1,024 is a usual limit.
constexpr size_t kMostRuns = 256;
constexpr size_t kLongestLabel = 255;

// At the commas outside brackets, so that a value may be a list or a map.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char letter : text) {
    depth += letter == '[' || letter == '{' ? 1 : letter == ']' || letter == '}' ? -1 : 0;
    if (letter == ',' && depth == 0) {
      values.emplace_back();
    } else if (letter != ' ' || !values.back().empty()) {
      values.back() += letter;
    }
  }
  return values;
}

// The assignments that each run adds to --set.
std::vector<std::vector<std::string>> combinations(const std::vector<std::string>& sweeps) {
  std::vector<std::vector<std::string>> all(1);
  std::set<std::string> keys;
  for (const std::string& sweep : sweeps) {
    const size_t equals = sweep.find('=');
    const std::vector<std::string> values = split_values(sweep.substr(equals + 1));
    if (equals == std::string::npos || equals == 0 || std::ranges::count(values, "") > 0) {
      throw bad_input(
          fmt::format("--sweep: expected KEY.PATH=A,B with no empty value, found {}", in_quotes(sweep)),
          "write, for example, --sweep local.lr=0.01,0.1");
    }
    const std::string start = sweep.substr(0, equals + 1);
    if (!keys.insert(start).second) {
      throw bad_input(fmt::format("--sweep: {} is swept twice", in_quotes(sweep.substr(0, equals))),
                      "list all its values in one --sweep");
    }
    if (all.size() * values.size() > kMostRuns) {
      throw bad_input(fmt::format("--sweep: the values make more than {} runs", kMostRuns),
                      "split the sweep in parts");
    }
    std::vector<std::vector<std::string>> longer;
    for (const std::vector<std::string>& earlier : all) {
      for (const std::string& value : values) longer.emplace_back(earlier).push_back(start + value);
    }
    all = std::move(longer);
  }
  return all;
}

std::string label_of(std::vector<std::string> assignments) {
  for (std::string& assignment : assignments) {
    // A notebook's class is in a file whose name says nothing.
    for (size_t file = 0; (file = assignment.find("/runs/inputs/object_")) != std::string::npos;) {
      const size_t start = assignment.find_first_of('/', assignment.find_last_of("=:\"", file));
      const size_t end = assignment.find(".py:", file);
      if (end == std::string::npos) break;
      assignment.erase(start, end + 4 - start);
    }
  }
  std::ranges::sort(assignments);  // so that the order of the flags does not matter on resuming
  std::string label = printable(join(assignments, ","));
  std::ranges::replace(label, '/', '_');
  return label;
}

// Whether runs of one engine may differ in this key.
bool may_differ(const std::string& key, const Job& job) {
  if (key == "seed" && job.data.synthetic) return false;  // which is drawn from the seed
  return rules_of(job_keys(), key).sweep == InSweep::MayDiffer;
}

}  // namespace

std::vector<Variant> load_variants(const JobOptions& options, const std::vector<std::string>& sweeps) {
  std::vector<Variant> variants;
  std::set<std::string> labels;
  for (const std::vector<std::string>& assignments : combinations(sweeps)) {
    const std::string label = label_of(assignments);
    if (!labels.insert(label).second) {
      throw bad_input(fmt::format("--sweep: the folder {} would be that of two runs", in_quotes(label)),
                      "list each value once");
    }
    if (label.size() > kLongestLabel) {
      throw bad_input(fmt::format("--sweep: the folder {} has too long a name", in_quotes(label)),
                      "sweep fewer keys, or shorter values");
    }
    JobOptions own = options;
    own.swept = assignments;
    variants.push_back({label, load_job(own)});
  }
  return variants;
}

std::vector<std::vector<size_t>> group_variants(const std::vector<Variant>& variants) {
  std::map<std::map<std::string, std::string>, size_t> numbers;
  std::vector<std::vector<size_t>> groups;
  for (size_t index = 0; index < variants.size(); ++index) {
    const Job& job = variants[index].job;
    std::map<std::string, std::string> shared = job.resolved.flattened();
    std::erase_if(shared, [&](const auto& entry) { return may_differ(entry.first, job); });
    // Each has workers, steps or a traced rule of its own.
    if (job.trainer || job.algorithm.name == kPooled) shared["run"] = variants[index].label;
    if (job.algorithm.is_own()) shared["algorithm"] = job.resolved.find("algorithm")->to_yaml();
    if (job.algorithm.name == kAlone || !client_rule_of(*make_algorithm(job)).is_plain())
      shared.emplace("algorithm", job.algorithm.name);
    const auto [group, is_new] = numbers.try_emplace(shared, groups.size());
    (is_new ? groups.emplace_back() : groups[group->second]).push_back(index);
  }
  return groups;
}

}  // namespace covey
