// The clients' records on a device. They stay there while they fit, and the one that was used longest ago
// makes way. Only then, or for a checkpoint, is a record written to its store.
#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "engine/device.h"
#include "engine/state_layout.h"

namespace covey {

class StateCache {
 public:
  // `capacity` is at least what one wave uses. The stores are those of each run. All must outlive the cache.
  StateCache(Device& device, StateLayout layout, std::span<ClientStore* const> stores, int capacity,
             int threads);
  StateCache(const StateCache&) = delete;
  StateCache& operator=(const StateCache&) = delete;
  ~StateCache();

  // The most that it should take of a device with so much free. Throws bad input if COVEY_STATE_MEMORY is no
  // size.
  static int64_t allowance(const Device& device, int64_t free_bytes);

  float* records() const { return data_of<float>(memory_); }

  // What a run's clients have until they are first counted. It must be set before it is asked for.
  bool has_initial(int run) const { return runs_[run].has_initial; }
  void set_initial(int run, const Tensors& state);

  // Each returns a place among the records, whose values are there after `fill`.
  int place_to_read(int run, RecordId record);
  int place_to_write(int run, RecordId record);
  void fill();

 private:
  struct Place {
    int run = 0;
    RecordId record = kNoRecord;
    bool is_unwritten = false;
    std::list<int>::iterator age = {};
  };

  struct Run final : RecordCache {
    Run(StateCache& its_cache, ClientStore& its_store) : cache(its_cache), store(its_store) {}

    void write_back(std::span<const RecordId> records) override;
    void retire(RecordId record, bool is_needed) override;

    StateCache& cache;
    ClientStore& store;
    std::unordered_map<RecordId, int> places;
    bool has_initial = false;
  };

  // A record that is to move between a place and its store.
  struct Move {
    int place = 0;
    int run = 0;
    RecordId record = kNoRecord;
  };

  int take_place(int run, RecordId record);
  void vacate(int place);
  void carry(std::span<const Move> moves, bool to_store);
  std::span<float> floats_at(int place) const;

  Device& device_;
  StateLayout layout_;
  int threads_;
  Memory memory_;
  std::deque<Run> runs_;
  std::vector<Place> places_;  // the first are the runs' initial states
  std::vector<int> free_;      // the last was used most recently
  std::list<int> by_age_;      // those that are taken, the oldest first
  std::vector<Move> leaving_;
  std::vector<Move> coming_;
};

}  // namespace covey
