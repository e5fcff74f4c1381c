#include "workers/gpu_needs.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "workers/client_folders.h"

namespace covey::workers {
namespace {

constexpr int kMostDoublings = 2;
constexpr int64_t kMargin = 128 * kMiB;
constexpr int64_t kLeastAfterFailure = 1024 * kMiB;

// The margin covers peaks between two readings. Only a peak beyond it raises the figure, since a higher
// figure restarts workers.
void cover(std::optional<int64_t>& figure, int64_t peak) {
  if (!figure || peak > *figure) figure = peak + peak / 20 + kMargin;
}

int64_t without_margin(int64_t figure) {
  return (figure - kMargin) / 21 * 20;
}

}  // namespace

GpuNeeds::GpuNeeds(const gpu::Monitor& monitor, gpu::Request choices, std::optional<int64_t> stated,
                   bool by_client)
    : monitor_(monitor), choices_(std::move(choices)), stated_(stated), by_client_(by_client) {}

gpu::Request GpuNeeds::largest_alone() const {
  return gpu::alone(gpu::sized(choices_, gpu::most_bytes(choices_, monitor_), monitor_, ""), monitor_);
}

std::optional<int64_t> GpuNeeds::usual_for(const Client& own) const {
  return stated_ ? stated_ : own.measured ? own.measured : measured_;
}

int64_t GpuNeeds::least_for(int client) const {
  const Client own = known_of(client);
  return std::max(
      {int64_t{1}, stated_.value_or(without_margin(usual_for(own).value_or(0))), own.after_failures / 2});
}

gpu::Request GpuNeeds::request_for(int client) const {
  const Client own = known_of(client);
  const std::optional<int64_t> usual = usual_for(own);
  const int64_t bytes = std::max(usual.value_or(0), own.after_failures);
  if (own.failures > kMostDoublings || bytes > gpu::most_bytes(choices_, monitor_)) return largest_alone();
  if (!usual) return gpu::alone(choices_, monitor_);
  if (bytes < alone_from_ || bytes == stated_) return gpu::sized(choices_, bytes, monitor_, "");
  gpu::Request request = gpu::sized(choices_, least_for(client), monitor_, "");
  request.alone = true;
  return request;
}

void GpuNeeds::learn(int client, bool has_trained, std::optional<int64_t> peak) {
  has_trained_ = has_trained_ || has_trained;
  if (!peak || !has_trained_) return;
  // What one outsized client took says nothing of the others.
  if (!measured_ || !clients_.contains(client) || clients_.at(client).failures == 0) cover(measured_, *peak);
  if (by_client_ && (has_trained || (clients_.contains(client) && clients_.at(client).measured))) {
    cover(clients_[client].measured, *peak);
  }
}

bool GpuNeeds::give_more(int client, const gpu::Claim& had) {
  if (meets(had, largest_alone())) return false;
  Client& own = clients_[client];
  own.failures = had.request.alone ? kMostDoublings + 1 : own.failures + 1;
  own.after_failures = std::max(2 * had.request.bytes, kLeastAfterFailure);
  return true;
}

bool meets(const gpu::Claim& held, const gpu::Request& wanted) {
  return held.request.alone == wanted.alone && (wanted.alone || held.request.bytes >= wanted.bytes) &&
         std::ranges::all_of(held.granted, [&](const std::string& key) { return wanted.names(key); });
}

bool tells_of_no_memory(std::string_view output) {
  // The last four are what cuBLAS and cuDNN say when they cannot start on a nearly full card.
  constexpr std::array kSigns{"out of memory",
                              "outofmemory",
                              "out_of_memory",
                              "resourceexhausted",
                              "resource_exhausted",
                              "oom when allocating",
                              "status_alloc_failed",
                              "cudaerrormemoryallocation",
                              "cublas_status_not_initialized",
                              "cudnn_status_not_initialized",
                              "cudnn_status_internal_error",
                              "dnn library initialization failed"};
  return std::ranges::any_of(last_lines(output), [&](const std::string& line) {
    const std::string text = lower_case(line);
    const auto says = [&](const char* sign) { return text.find(sign) != std::string::npos; };
    // TensorFlow warns so of memory that it only tried for.
    return std::ranges::any_of(kSigns, says) && !says("not a failure");
  });
}

}  // namespace covey::workers
