#include "gpu/busy_meter.h"

namespace covey::gpu {

void BusyMeter::measure(const std::function<void()>& enqueue) {
  if (spare_.empty()) spare_.push_back({stream_.make_event(), stream_.make_event()});
  Span span = std::move(spare_.back());
  spare_.pop_back();
  stream_.record(span.start);
  enqueue();
  stream_.record(span.end);
  running_.push_back(std::move(span));
  // Recycles finished spans now, while the GPU has work to hide the cost behind.
  seconds();
}

double BusyMeter::seconds() {
  while (!running_.empty() && stream_.has_passed(running_.front().end)) {
    seconds_ += stream_.seconds_between(running_.front().start, running_.front().end);
    spare_.push_back(std::move(running_.front()));
    running_.pop_front();
  }
  return seconds_;
}

}  // namespace covey::gpu
