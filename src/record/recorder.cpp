#include "record/recorder.h"

#include <algorithm>

#include "base/log.h"
#include "record/derived_files.h"
#include "record/log_lines.h"
#include "record/reports.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

constexpr double kCheckpointSeconds = 5;

// A large model or a slow disk stretches the interval. Rounds wait while the model is copied from its
// device, but not while another thread writes it.
constexpr double kMostCopyingShare = 0.01;
constexpr double kMostWritingShare = 0.25;

int64_t bytes_in_whole_lines(const Path& path) {
  int64_t bytes = 0;
  for_each_line(path, 0, INT64_MAX, [&](std::string_view line) { bytes += std::ssize(line); });
  return bytes;
}

}  // namespace

Recorder::Recorder(const RunFolder& folder, CheckpointStore& store, RunSetup setup, RunProgress progress)
    : folder_(folder),
      store_(store),
      setup_(std::move(setup)),
      progress_(std::move(progress)),
      earlier_seconds_(progress_.seconds),
      log_(folder.metrics(), File::Mode::Append),
      events_(folder, std::min(progress_.log_bytes, log_.size())) {
  if (log_.size() < progress_.log_bytes) {
    log::warning(fmt::format("{} has been cut short, so some of the first {} rounds are missing from it",
                             folder.metrics().string(), progress_.round));
    progress_.log_bytes = bytes_in_whole_lines(folder.metrics());
  }
  log_.truncate(progress_.log_bytes);
}

void Recorder::log_round(const RoundRecord& record) {
  const std::string line = metrics_line(record);
  try {
    log_.write(line);
  } catch (const Error&) {
    log_.truncate(progress_.log_bytes);
    throw;
  }
  progress_.add(record, std::ssize(line));
  progress_.seconds = earlier_seconds_ + since_start_.seconds();
}

bool Recorder::checkpoint_due() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return false;
  }
  finish_checkpoint();
  return since_checkpoint_.seconds() >= std::max({kCheckpointSeconds, copy_seconds_ / kMostCopyingShare,
                                                  write_seconds_ / kMostWritingShare});
}

void Recorder::start_checkpoint(ModelState state, double copy_seconds) {
  finish_checkpoint();
  copy_seconds_ = copy_seconds;
  since_checkpoint_.restart();
  writing_ = std::async(std::launch::async,
                        [this, checkpoint = Checkpoint{setup_, progress_, std::move(state)}]() mutable {
                          const Stopwatch watch;
                          // A checkpoint promises that the log holds its rounds.
                          log_.sync();
                          const std::optional<Tensors> whole = checkpoint.take_out_frozen();
                          store_.save(checkpoint);
                          const Tensors& weights = whole ? *whole : checkpoint.model.weights;
                          write_in_pieces(folder_.model(), encode_model(weights, checkpoint.model.metadata));
                          write_derived_files(folder_.model(), weights, checkpoint.model.metadata);
                          events_.catch_up(checkpoint.progress.log_bytes);
                          return watch.seconds();
                        });
}

void Recorder::finish_events() {
  if (writing_.valid()) writing_.wait();
  events_.catch_up(progress_.log_bytes);
}

void Recorder::finish_checkpoint() {
  if (writing_.valid()) write_seconds_ = writing_.get();
}

}  // namespace covey
