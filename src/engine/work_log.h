// What each launch of a round does, and how long it takes: the table of `--explain` and `--profile`.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "engine/plan.h"
#include "engine/server_step.h"

namespace covey {

enum class Stage { Begin, Step, End, Combine, Server };

const char* name_of(Stage stage);

struct Work {
  int64_t launches = 0;
  double operations = 0;
  double bytes = 0;
  double seconds = 0;

  void operator+=(const Work& other);
};

struct WorkLine {
  Stage stage = Stage::Step;
  std::string layer = {};
  std::string kernel = {};  // as it was first launched, as are the sizes
  std::string sizes = {};
  Work work = {};
};

// The most that a device does in a second, as measured.
struct PeakRates {
  double operations = 0;
  double bytes = 0;

  double floor_seconds(const Work& work) const {
    return std::max(work.operations / operations, work.bytes / bytes);
  }
};

class WorkLog {
 public:
  // An instruction's place in its stage, whether this is its second launch, and the kernel where that varies.
  using Place = std::tuple<Stage, size_t, bool, std::string>;

  // `describe` is called only for a new line. Safe from any thread.
  void add(const Place& place, const Work& work, const std::function<WorkLine()>& describe);
  void add(const ServerStep& step, double seconds);

  // What has been added since the last call, in the order that it runs.
  std::vector<WorkLine> take();

 private:
  std::mutex mutex_;
  std::map<Place, WorkLine> lines_;
};

// For a launch of these instructions.
std::string layers_of(std::span<const Instruction> instructions, const Plan& plan);

// The largest, for one client.
std::string sizes_of(const Instruction& instruction, const Coverage& coverage);

}  // namespace covey
