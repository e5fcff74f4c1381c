#include "cluster/threads.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>

namespace covey::cluster {
namespace {

// The receiver copies straight from the sender's memory, while the sender waits.
struct Handover {
  std::mutex mutex;
  std::condition_variable changed;
  std::optional<std::span<const std::byte>> bytes;
};

class ThreadRank final : public Group {
 public:
  ThreadRank(int rank, int size, std::shared_ptr<std::vector<Handover>> handovers)
      : rank_(rank), size_(size), handovers_(std::move(handovers)) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool shares_process() const override { return true; }

  void send(int to, std::span<const std::byte> bytes) override {
    Handover& handover = between(rank_, to);
    std::unique_lock lock(handover.mutex);
    handover.bytes = bytes;
    handover.changed.notify_one();
    handover.changed.wait(lock, [&] { return !handover.bytes; });
  }

  size_t await(int from) override {
    Handover& handover = between(from, rank_);
    std::unique_lock lock(handover.mutex);
    handover.changed.wait(lock, [&] { return handover.bytes.has_value(); });
    return handover.bytes.value().size();
  }

  void receive(int from, std::span<std::byte> bytes) override {
    Handover& handover = between(from, rank_);
    const std::lock_guard lock(handover.mutex);
    std::ranges::copy(handover.bytes.value(), bytes.begin());
    handover.bytes.reset();
    handover.changed.notify_one();
  }

 private:
  Handover& between(int from, int to) const { return (*handovers_)[from * size_ + to]; }

  int rank_;
  int size_;
  std::shared_ptr<std::vector<Handover>> handovers_;
};

}  // namespace

std::vector<std::unique_ptr<Group>> connect_threads(int count) {
  const auto handovers = std::make_shared<std::vector<Handover>>(static_cast<size_t>(count) * count);
  std::vector<std::unique_ptr<Group>> ranks(count);
  for (int rank = 0; rank < count; ++rank) ranks[rank] = std::make_unique<ThreadRank>(rank, count, handovers);
  return ranks;
}

}  // namespace covey::cluster
