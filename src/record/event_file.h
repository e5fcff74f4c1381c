// The log's curves, for TensorBoard. Each process that adds rounds to a run writes a file of its own.
#pragma once

#include <optional>

#include "record/run_folder.h"

namespace covey {

class EventFile {
 public:
  // `log_bytes` is where the earlier processes left off. The folder must outlive this.
  EventFile(const RunFolder& folder, int64_t log_bytes);

  // Copies the log's rounds up to this offset. A failure is only a warning, since the log has them all.
  void catch_up(int64_t log_bytes);

 private:
  const RunFolder& folder_;
  int64_t copied_bytes_;
  std::optional<File> file_;
  bool has_failed_ = false;
};

}  // namespace covey
