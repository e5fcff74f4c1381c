// How much GPU memory each client is given: what the job says, or else what its tasks have shown.
#pragma once

#include <string_view>

#include "gpu/lease_table.h"
#include "gpu/requests.h"

namespace covey::workers {

class GpuNeeds {
 public:
  // `choices` are the GPUs to ask for. With `by_client`, each client has a process, and so a peak, of its
  // own.
  GpuNeeds(const gpu::Monitor& monitor, gpu::Request choices, std::optional<int64_t> stated, bool by_client);

  gpu::Request request_for(int client) const;

  // For when that request cannot fit beside other programs. It is what the client is known to need, without
  // the margin. If that much fits, the client had better run alone than wait for ever.
  int64_t least_for(int client) const;
  void run_alone_from(int64_t bytes) { alone_from_ = std::min(alone_from_, bytes); }

  // Whether no training has been seen yet, and the job states no size.
  bool awaits_measure() const { return !stated_ && !has_trained_; }

  // After a task that was answered. `peak` is empty if it could not be measured.
  void learn(int client, bool has_trained, std::optional<int64_t> peak);

  // After a task ran out of memory. False if it already had the most that it can be given.
  bool give_more(int client, const gpu::Claim& had);

 private:
  struct Client {
    std::optional<int64_t> measured;
    int64_t after_failures = 0;
    int failures = 0;
  };

  std::optional<int64_t> usual_for(const Client& own) const;
  Client known_of(int client) const { return clients_.contains(client) ? clients_.at(client) : Client(); }
  gpu::Request largest_alone() const;

  const gpu::Monitor& monitor_;
  gpu::Request choices_;
  std::optional<int64_t> stated_;
  bool by_client_;
  bool has_trained_ = false;
  int64_t alone_from_ = INT64_MAX;
  std::optional<int64_t> measured_;  // the largest of any client, with its margin
  std::map<int, Client> clients_;
};

// Whether a worker with this lease may do a task that asks for `wanted`.
bool meets(const gpu::Claim& held, const gpu::Request& wanted);

// Whether the end of a failed program's output says that a GPU's memory ran out.
bool tells_of_no_memory(std::string_view output);

}  // namespace covey::workers
