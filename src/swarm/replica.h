// A peer's copy of the run: its log, the last committed checkpoint, and those that may yet be committed.
#pragma once

#include <condition_variable>

#include "base/descriptor.h"
#include "record/checkpoint.h"
#include "record/run_folder.h"
#include "swarm/ledger.h"
#include "swarm/round_log.h"

namespace covey::swarm {

// Names a checkpoint that a leader has made.
struct Offer {
  int round = 0;
  int64_t term = 0;
  std::string sha256 = {};
};

// A checkpoint on the disk. Its file stays readable for as long as this lives.
struct State {
  Offer offer;
  RunSetup setup;
  RunProgress progress;
  SwarmNote note;
  Descriptor file;
  int64_t bytes = 0;
  StoredTensors weights;
  std::optional<TrainingRecord> record = {};
  StoredTensors for_training = {};  // with the server's state that clients read

  RoundLog::Mark log_start() const {
    return {progress.log_bytes - std::ssize(note.line), note.earlier_checksum};
  }
  RoundLog::Mark log_end() const { return log_start().after(note.line); }
  ModelState load_model() const;
};

using SharedState = std::shared_ptr<const State>;

// Throws DamagedCheckpoint, also if the file is missing.
SharedState read_state(const Path& path);

// Its methods are safe in any thread.
class Replica {
 public:
  // The folder is claimed, and must outlive the replica. What it holds counts only once it is adopted.
  // `starting_weights` is null unless checkpoints leave out the frozen ones.
  Replica(const RunFolder& folder, std::shared_ptr<const Tensors> starting_weights);

  // With any frozen tensors that they lack.
  Tensors completed(Tensors weights) const;
  StoredTensors completed(const StoredTensors& weights,
                          const Descriptor& file) const;  // they are in that file

  // The last that was adopted. May be null.
  SharedState held() const;

  // Waits a moment at most for one of this round or later.
  SharedState await(int round) const;

  // The offer itself, or else a later one that is committed. May be null.
  SharedState find(const Offer& offer) const;
  Descriptor open_log() const;

  // For a leader, whose log is whole.
  SharedState store(const Checkpoint& checkpoint);

  // Writes a checkpoint into the file, and returns the log from `log_start` on.
  using Download = std::function<std::string(int64_t log_start, const Descriptor& file)>;

  // Has the offer or a later one on the disk, with the log up to it. Throws a Refusal if the transfer fails.
  SharedState obtain(const Offer& offer, const Download& download);

  // Makes the entry's checkpoint the one that is held. False if it or the log before it is not here.
  bool adopt(const Entry& entry);

  // Removes those that can no longer be committed.
  void prune(const View& view);

 private:
  struct Stored {
    Path path;
    SharedState state;
  };

  Path offer_path(int64_t term) const;
  bool mend_log(const State& state, const RoundLog::Mark& start, std::string_view lines);

  const RunFolder& folder_;
  const std::shared_ptr<const Tensors> starting_weights_;
  std::mutex downloading_;
  mutable std::mutex mutex_;
  mutable std::condition_variable adopted_;
  RoundLog log_;
  std::map<int64_t, Stored> offers_;  // by term
  SharedState held_;
};

}  // namespace covey::swarm
