#include "record/recorder.h"

#include <algorithm>

#include "base/log.h"
#include "record/client_scores.h"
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

void Recorder::write(Checkpoint& checkpoint, const ClientStore* clients) {
  // A checkpoint promises that the log holds its rounds, and the store its clients.
  log_.sync();
  if (clients != nullptr) clients->sync();
  const RunProgress& progress = checkpoint.progress;
  // First, since no checkpoint could give these again.
  if (std::exchange(written_scores_round_, progress.test_round) != progress.test_round) {
    const std::string scores = client_scores_csv({progress.test, progress.validation});
    if (!scores.empty()) write_atomically(folder_.client_scores(), scores);
  }
  const std::optional<Tensors> whole = checkpoint.take_out_frozen();
  store_.save(checkpoint);
  const ModelState& model = checkpoint.model;
  const Tensors& weights = whole ? *whole : model.weights;
  write_in_pieces(folder_.model(), encode_model(weights, model.metadata));
  write_derived_files(folder_.model(), weights, model.metadata);
  if (progress.best && !model.best.entries().empty() &&
      std::exchange(written_best_round_, progress.best->round) != progress.best->round)
    write_in_pieces(folder_.best_model(), encode_model(overlaid(weights, model.best), model.metadata));
  events_.catch_up(progress.log_bytes);
}

void Recorder::start_checkpoint(ModelState state, const ClientStore* clients, double copy_seconds) {
  finish_checkpoint();
  copy_seconds_ = copy_seconds;
  since_checkpoint_.restart();
  writing_ =
      std::async(std::launch::async,
                 [this, clients, checkpoint = Checkpoint{setup_, progress_, std::move(state)}]() mutable {
                   const Stopwatch watch;
                   write(checkpoint, clients);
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
