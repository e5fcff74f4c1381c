// The server's part in every round of a run: whom it draws, and how their updates become the next model.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "federation/aggregate/update_table.h"
#include "federation/privacy/privacy.h"
#include "federation/trainer.h"

namespace covey {

// What a checkpoint keeps of the server, besides the model's state.
struct ServerSetup {
  int optimizer_start = 0;  // the round after which the optimiser's state began
  std::optional<PrivateSetup> privacy = {};
};

class Server {
 public:
  // The job and the trainer must outlive the server. `threads` work on noise and on the robust rules.
  // Throws bad input if a robust rule's updates would not fit in memory.
  Server(const Job& job, Trainer& trainer, const ServerSetup& setup, int threads);

  // Returns the round's clients, in ascending order.
  std::vector<int> open_round(int round);

  // Empty if the step depends on the updates themselves. `next` is left empty.
  std::optional<Forecast> forecast(int round) const;

  // The clients that `open_round` returns, if the run is not private.
  std::vector<int> cohort_of(int round) const;

  // Counts the sound updates. Returns their reports, with any fault that the server finds.
  std::vector<ClientReport> take(Updates& updates);

  // False, with the model unchanged, if there is nothing to step along. A private round always steps.
  bool step(int round);

  std::optional<double> epsilon_after(int round);

 private:
  Tensors robust_direction() const;

  const Job& job_;
  Trainer& trainer_;
  int optimizer_start_;
  int threads_;
  int cohort_;
  std::optional<Privacy> privacy_;
  std::optional<UpdateTable> table_;
  double total_weight_ = 0;
};

// What an update is multiplied by in the sum: 0 if it has a fault, which this may add to its report.
float update_factor(const Job& job, Updates& updates, int index, ClientReport& report);

// Throws bad input if the job asks for more clients a round than there are.
int cohort_size(const Job& job, int population);

void warn_of_idle_trim(const Job& job, int population);

}  // namespace covey
