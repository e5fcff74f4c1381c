// The server's part in every round of a run: it puts the job's algorithm to work on a trainer's model.
#pragma once

#include "federation/algorithm.h"

namespace covey {

// Of the tensors that change. In a simulation, it is what sites would have sent and received.
struct Traffic {
  int64_t up = 0;
  int64_t down = 0;
};

class Server {
 public:
  // The job and the trainer must outlive the server. `threads` and `own` are as in `ServerContext` and
  // `make_algorithm`. Throws bad input if a robust rule's updates would not fit in memory.
  Server(const Job& job, Trainer& trainer, const ServerSetup& setup, int threads,
         std::unique_ptr<Algorithm> own = nullptr);

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // What is to be trained. It stays valid until the next call. The methods below are about that round.
  const RoundRequest& open_round(int number);

  // Empty if the step depends on the updates themselves.
  std::optional<Forecast> forecast(bool with_next_round) const;

  // Counts the sound updates. Returns their reports, with any fault that the server finds.
  std::vector<ClientReport> take(Updates& updates);

  // False, with the model unchanged, if there is nothing to step along. A private round always steps.
  bool step();

  // Null unless the round was masked.
  const CohortTotals* masked_totals() const {
    return round_ && round_->is_masked ? &round_->totals : nullptr;
  }

  // As of the last step.
  std::optional<double> epsilon() const { return epsilon_; }
  Traffic traffic() const;

 private:
  RoundRequest request_for(int number) const;
  ServerRule rule() const;
  std::vector<ClientReport> take_masked(const Updates& updates);

  const Job& job_;
  Trainer& trainer_;
  int optimizer_start_;
  int64_t bytes_up_ = 0;  // in this round
  int64_t model_bytes_ = 0;
  std::unique_ptr<Algorithm> algorithm_;
  ReplyPipeline pipeline_;
  RoundRequest request_;
  std::optional<ServerRound> round_;
  std::optional<double> epsilon_;
};

ClientTask client_task(const Job& job, const Trainer& trainer, int round, int client);

// A round in which this client trains alone, as at a site, with the draws that it would have in a cohort.
RoundRequest request_for_one(const Job& job, const Trainer& trainer, int round, int client);

// Throws bad input if the job asks for more clients a round than there are.
int cohort_size(const Job& job, int population);

void warn_of_idle_trim(const Job& job, int population);

}  // namespace covey
