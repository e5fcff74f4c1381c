#include "gpu/attribution.h"

#include <cmath>

#include "base/process_tree.h"

namespace covey::gpu {
namespace {

Use listed_use(const Reading& reading, const Claim& claim) {
  static const std::string own_namespace = pid_namespace();
  bool is_listed = false;
  int64_t bytes = 0;
  if (!reading.processes || claim.pid_namespace != own_namespace) return {is_listed, bytes};
  for (const ProcessUse& process : *reading.processes) {
    if (!descends_from(process.pid, claim.roots)) continue;
    is_listed = true;
    bytes += process.bytes.value_or(0);
  }
  return {is_listed, bytes};
}

int64_t outside_of(const Claim& claim, const std::string& key) {
  return claim.outside.contains(key) ? claim.outside.at(key) : 0;
}

}  // namespace

bool is_opaque(const Reading& reading) {
  // Some sandboxes list every process as number 1.
  return !reading.processes || reading.processes->empty() ||
         std::ranges::any_of(*reading.processes, [](const ProcessUse& process) {
           return !process.bytes || process.pid <= 1 || !parent_of(process.pid);
         });
}

Use use_of(const Claim& claim, const GpuInfo& gpu, const Reading& reading, bool is_sole) {
  const Use listed = listed_use(reading, claim);
  if (listed.bytes > 0) return listed;
  // All else that is known is how the card's use has grown, which is this lease's only if it has been alone.
  const int64_t growth = gpu.total_bytes - reading.free_bytes - outside_of(claim, gpu.key());
  Use use{false, 0};
  if (growth >= kLeastUse && is_opaque(reading)) use = is_sole ? Use{true, growth} : Use();
  // Much of what was there at the start may have gone since, and this lease's own have taken its place.
  if (growth < kLeastUse && is_opaque(reading) && outside_of(claim, gpu.key()) > gpu.total_bytes / 8) {
    use.is_present.reset();
  }
  // A list that looks sound may still have another's number for it, and a client must not be sized too small.
  if (growth >= kLeastUse && !is_opaque(reading) && claim.request.alone) use = {std::nullopt, growth};
  if (listed.is_present == true) use.is_present = true;
  // There the growth is the whole machine's, which shows nothing of the GPU.
  if (gpu.shares_host_memory) use.is_present.reset();
  return use;
}

Rooms survey(Monitor& monitor, std::span<const Claim> claims) {
  Rooms rooms;
  for (const GpuInfo& gpu : monitor.gpus()) {
    const Reading& reading = monitor.read(gpu, INFINITY);
    std::vector<Holding> holdings;
    for (const Claim& claim : claims) {
      if (!claim.holds(gpu.key())) continue;
      holdings.push_back({claim.request.bytes, claim.request.alone || gpu.is_exclusive,
                          listed_use(reading, claim).bytes.value_or(0), outside_of(claim, gpu.key())});
    }
    rooms[gpu.key()] = room_on(gpu.total_bytes, reading.free_bytes, is_opaque(reading), holdings);
  }
  return rooms;
}

}  // namespace covey::gpu
