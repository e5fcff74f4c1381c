// The ranks that train one cohort together, and the ways that they pass bytes. Rank 0 leads.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace covey::cluster {

// One rank's end. Messages between two ranks arrive in the order that they were sent.
class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Whether the ranks are threads, rather than processes.
  virtual bool shares_process() const = 0;

  // Returns once the bytes may be reused, which may be only when they have been received.
  virtual void send(int to, std::span<const std::byte> bytes) = 0;

  // Waits for the next message, and returns its size. `receive` then takes it.
  virtual size_t await(int from) = 0;
  virtual void receive(int from, std::span<std::byte> bytes) = 0;
};

// Every rank calls these together, with as many floats. Both go along a binary tree, so a sum's order depends
// on the number of ranks alone, which MPI's own reduction does not promise.
void broadcast(Group& group, std::span<float> floats);
void sum_at_root(Group& group, std::span<float> floats, std::vector<float>& scratch);

}  // namespace covey::cluster
