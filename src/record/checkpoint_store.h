// The two newest checkpoints of a run, so that losing one to damage leaves another.
#pragma once

#include <optional>

#include "record/checkpoint.h"
#include "record/run_folder.h"

namespace covey {

class CheckpointStore {
 public:
  // The folder must outlive the store.
  explicit CheckpointStore(const RunFiles& folder) : folder_(folder) {}

  // The newest sound checkpoint, or none if none was ever written. Throws bad input if all are lost.
  std::optional<Checkpoint> load();

  // Whenever this fails or is killed, the newest sound checkpoint is still there.
  void save(const Checkpoint& checkpoint);

 private:
  Path latest() const { return folder_.latest_checkpoint(); }
  Path previous() const { return folder_.previous_checkpoint(); }

  const RunFiles& folder_;
  bool latest_is_sound_ = false;
};

}  // namespace covey
