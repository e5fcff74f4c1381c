// How much GPU memory each client is given: what the job says, or else what its tasks have shown.
#pragma once

#include <string_view>

#include "gpu/requests.h"

namespace covey::workers {

class GpuNeeds {
 public:
  // `choices` are the GPUs to ask for. With `by_client`, each client has a process, and so a peak, of its
  // own. Throws bad input if the stated size can never fit.
  GpuNeeds(const gpu::Monitor& monitor, gpu::Request choices, std::optional<int64_t> stated, bool by_client);

  const gpu::Request& choices() const { return choices_; }
  gpu::Request request_for(int client) const;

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

  gpu::Request largest_alone() const;

  const gpu::Monitor& monitor_;
  gpu::Request choices_;
  std::optional<int64_t> stated_;
  bool by_client_;
  bool has_trained_ = false;
  std::optional<int64_t> measured_;  // the largest of any client, with its margin
  std::map<int, Client> clients_;
};

// Whether a worker with this lease may do a task that asks for `wanted`.
bool meets(const gpu::Claim& held, const gpu::Request& wanted);

// Whether the end of a failed program's output says that a GPU's memory ran out.
bool tells_of_no_memory(std::string_view output);

}  // namespace covey::workers
