// Which client was on which GPU, in the last rounds.
#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "record/report/chart.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr double kLaneLeft = 150;
constexpr double kLaneWidth = 870;
constexpr double kRowHeight = 22;
constexpr double kCharacterWidth = 7;
constexpr size_t kMostRows = 48;
constexpr size_t kMostBlocks = 2000;

struct Block {
  double start = 0;
  double seconds = 0;
  std::string label;
  std::string detail;
  size_t colour = 0;
  bool is_idle = false;
};

// A GPU's blocks, in as many rows as ran on it at once.
using Lane = std::vector<std::vector<Block>>;

// Clients' names tend to differ at the end.
std::string ending(const std::string& name, size_t most) {
  if (name.size() <= most + 1) return name;
  size_t start = name.size() - most;
  while (start < name.size() && !starts_character(name[start])) ++start;
  return "…" + name.substr(start);
}

class Timeline {
 public:
  explicit Timeline(const History& run) : run_(run) {
    for (const PastRound& round : run.last_rounds) {
      starts_.push_back(seconds_);
      if (round.tasks.empty()) add_cohort(round);
      for (const Task& task : round.tasks) add_task(round.round, task);
      seconds_ += round.seconds;
    }
  }

  bool is_empty() const { return lanes_.empty() || !(seconds_ > 0); }
  int64_t left_out() const { return left_out_; }

  Html drawn() const {
    Html shapes;
    double top = 20;
    for (const auto& [name, lane] : lanes_) {
      shapes += html("<text x=0 y={:.0f}><title>{}</title>{}</text>", top + 14, name, shortened(name, 20));
      for (const std::vector<Block>& row : lane) {
        for (const Block& block : row) shapes += drawn(block, top);
        top += kRowHeight;
      }
      top += 8;
    }
    for (size_t index = 0; index < starts_.size(); ++index) {
      shapes += html("<path class=grid d='M{:.1f} 0V{:.0f}'/>", x(starts_[index]), top);
      const PastRound& round = run_.last_rounds[index];
      if (x(round.seconds) - kLaneLeft < 80) continue;
      shapes += html("<text x={:.1f} y=12>round {}</text>", x(starts_[index]) + 4, round.round);
    }
    for (const double tick : ticks_between(0, seconds_)) {
      shapes += html("<text x={:.1f} y={:.0f} text-anchor=middle>{:.4g} {}</text>", x(tick), top + 14,
                     seconds_ < 1 ? tick * 1e3 : tick, seconds_ < 1 ? "ms" : "s");
    }
    return html(
        "<div class=wide><svg viewBox='0 0 1044 {:.0f}' role=img aria-label=timeline>{}</svg></div>\n",
        top + 20, shapes);
  }

 private:
  double x(double seconds) const { return kLaneLeft + kLaneWidth * std::clamp(seconds / seconds_, 0.0, 1.0); }

  Html drawn(const Block& block, double top) const {
    const double width = std::max(1.0, x(block.start + block.seconds) - x(block.start) - 1);
    const auto room = static_cast<size_t>(width / kCharacterWidth);
    return html(
        "<g class='block {}'><title>{}</title><rect x={:.1f} y={:.0f} width={:.1f} height={} rx=2 fill='{}'/>"
        "<text x={:.1f} y={:.0f}>{}</text></g>\n",
        block.is_idle ? "idle" : "", block.detail, x(block.start), top, width, kRowHeight - 2,
        colour(block.colour), x(block.start) + 4, top + 14, room < 3 ? "" : ending(block.label, room - 2));
  }

  // The native engine trains all of a device's clients at once.
  void add_cohort(const PastRound& round) {
    std::map<size_t, std::vector<std::string>> by_rank;
    for (size_t index = 0; index < round.clients.size(); ++index) {
      by_rank[index < round.ranks.size() ? round.ranks[index] : 0].push_back(round.clients[index]);
    }
    for (const auto& [rank, own] : by_rank) {
      place(lane_of(rank, round), {seconds_, round.seconds, format_count(std::ssize(own), "client"),
                                   fmt::format("round {}: {}", round.round, first_few(own))});
    }
    for (size_t rank = 0; by_rank.empty() && rank < run_.devices.size(); ++rank) {
      place(lane_of(rank, round),
            {seconds_, round.seconds, "a private cohort", fmt::format("round {}", round.round)});
    }
  }

  // The summary names only the devices of the last process, once that has ended.
  std::string lane_of(size_t rank, const PastRound& round) const {
    if (rank >= run_.devices.size() || round.round <= run_.resumed_from)
      return fmt::format("device {:2}", rank);
    const std::string& uuid = run_.devices[rank].uuid;
    return (run_.devices.size() > 1 ? fmt::format("{:2}: ", rank) : "") + (uuid.empty() ? "CPU" : uuid);
  }

  void add_task(int round, const Task& task) {
    const Block block{seconds_ + task.start,
                      task.seconds,
                      task.client,
                      fmt::format("{}, round {}: {:.3g} s{}", task.client, round, task.seconds,
                                  task.left_gpu_idle ? ", and it never used its GPU" : ""),
                      colours_.emplace(task.client, colours_.size()).first->second,
                      task.left_gpu_idle};
    if (task.gpus.empty()) place("no GPU", block);
    for (const std::string& gpu : task.gpus) place(gpu, block);
  }

  void place(const std::string& name, const Block& block) {
    Lane& lane = lanes_[name];
    auto row = std::ranges::find_if(lane, [&](const std::vector<Block>& blocks) {
      return blocks.back().start + blocks.back().seconds <= block.start + 1e-9;
    });
    if (blocks_ == kMostBlocks || (row == lane.end() && rows_ == kMostRows)) {
      if (lane.empty()) lanes_.erase(name);
      ++left_out_;
      return;
    }
    if (row == lane.end()) {
      row = lane.emplace(lane.end());
      ++rows_;
    }
    row->push_back(block);
    ++blocks_;
  }

  const History& run_;
  std::map<std::string, Lane> lanes_;
  std::map<std::string, size_t> colours_;
  std::vector<double> starts_;
  double seconds_ = 0;
  size_t rows_ = 0;
  size_t blocks_ = 0;
  int64_t left_out_ = 0;
};

}  // namespace

Html timeline_section(const History& run) {
  const Timeline timeline(run);
  if (timeline.is_empty()) return {};
  return html(
      "<h2>Clients on devices</h2>\n<p>The last {}, without evaluation.{}{}</p>\n{}",
      format_count(std::ssize(run.last_rounds), "round"),
      run.task_seconds ? " A pale block is a client that held a GPU and never used it." : "",
      timeline.left_out() > 0 ? fmt::format(" There is no room for {} more.", timeline.left_out()) : "",
      timeline.drawn());
}

}  // namespace covey::report
