#include "workers/gpu_needs.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace covey::workers {
namespace {

constexpr int kMostDoublings = 2;
constexpr int64_t kLeastAfterFailure = 1024 * kMiB;

// The margin covers peaks between two readings. Only a peak beyond it raises the figure, since a higher
// figure restarts workers.
void cover(std::optional<int64_t>& figure, int64_t peak) {
  if (!figure || peak > *figure) figure = peak + peak / 20 + 128 * kMiB;
}

bool has_gpus_of(const gpu::Claim& held, const gpu::Request& wanted) {
  return std::ranges::all_of(held.granted, [&](const std::string& key) {
    return std::ranges::any_of(wanted.groups,
                               [&](const gpu::Keys& group) { return std::ranges::count(group, key) > 0; });
  });
}

}  // namespace

GpuNeeds::GpuNeeds(const gpu::Monitor& monitor, gpu::Request choices, std::optional<int64_t> stated,
                   bool by_client)
    : monitor_(monitor),
      choices_(gpu::sized(std::move(choices), stated.value_or(1), monitor, "trainer.gpu_memory")),
      stated_(stated),
      by_client_(by_client) {}

gpu::Request GpuNeeds::largest_alone() const {
  return gpu::alone(gpu::sized(choices_, gpu::most_bytes(choices_, monitor_), monitor_, ""), monitor_);
}

gpu::Request GpuNeeds::request_for(int client) const {
  const Client own = clients_.contains(client) ? clients_.at(client) : Client();
  const std::optional<int64_t> usual = stated_ ? stated_ : own.measured ? own.measured : measured_;
  const int64_t bytes = std::max(usual.value_or(0), own.after_failures);
  if (own.failures > kMostDoublings || bytes > gpu::most_bytes(choices_, monitor_)) return largest_alone();
  return usual ? gpu::sized(choices_, bytes, monitor_, "") : gpu::alone(choices_, monitor_);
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
         has_gpus_of(held, wanted);
}

bool tells_of_no_memory(std::string_view output) {
  // PyTorch, TensorFlow, JAX, the driver, cuBLAS and cuDNN.
  constexpr std::array kSigns{
      "out of memory",      "outofmemory",         "out_of_memory",       "resourceexhausted",
      "resource_exhausted", "oom when allocating", "status_alloc_failed", "cudaerrormemoryallocation"};
  const std::string text = lower_case(output);
  return std::ranges::any_of(kSigns, [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

}  // namespace covey::workers
