#include "gpu/lease.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "base/process_tree.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::gpu {
namespace {

// Less growth than this is other programs' noise. A CUDA context alone takes several times as much.
constexpr int64_t kLeastUse = 32 * kMiB;

bool is_opaque(const Reading& reading) {
  return !reading.processes || std::ranges::any_of(*reading.processes, [](const ProcessUse& process) {
    return !process.bytes || !parent_of(process.pid);
  });
}

Use seen_use(const Reading& reading, const Claim& claim) {
  static const std::string own_namespace = pid_namespace();
  Use use{false, 0};
  if (!reading.processes || claim.pid_namespace != own_namespace) return use;
  for (const ProcessUse& process : *reading.processes) {
    if (descends_from(process.pid, claim.roots)) use = {true, *use.bytes + process.bytes.value_or(0)};
  }
  return use;
}

int64_t outside_of(const Claim& claim, const std::string& key) {
  return claim.outside.contains(key) ? claim.outside.at(key) : 0;
}

}  // namespace

Rooms survey(Monitor& monitor, std::span<const Claim> claims) {
  Rooms rooms;
  for (const GpuInfo& gpu : monitor.gpus()) {
    const Reading& reading = monitor.read(gpu);
    std::vector<Holding> holdings;
    for (const Claim& claim : claims) {
      if (!claim.holds(gpu.key())) continue;
      holdings.push_back({claim.request.bytes, claim.request.alone, *seen_use(reading, claim).bytes,
                          outside_of(claim, gpu.key())});
    }
    rooms[gpu.key()] = room_on(gpu.total_bytes, reading.free_bytes, is_opaque(reading), holdings);
  }
  return rooms;
}

Lease::Lease(Monitor& monitor, Request request, std::string label)
    : monitor_(monitor),
      claim_{.pid = getpid(),
             .label = std::move(label),
             .request = std::move(request),
             .pid_namespace = pid_namespace()} {
  std::tie(file_, path_) = Ledger().enter(claim_);
}

Lease::~Lease() {
  Ledger::remove(path_);
}

bool Lease::try_acquire(bool takes_all) {
  if (!claim_.waits()) return true;
  const Ledger ledger;
  std::vector<Request> earlier;
  for (const Claim& other : ledger.claims()) {
    if (other.waits() && !other.is_extra && other.ticket < claim_.ticket) earlier.push_back(other.request);
  }
  ahead_ = static_cast<int>(earlier.size());
  rooms_ = survey(monitor_, ledger.claims());
  claim_.granted = admit(claim_.request, earlier, rooms_).value_or(Keys());
  for (const std::string& key : claim_.granted) {
    claim_.outside[key] = rooms_.at(key).outside;
    if (takes_all) claim_.request.bytes = rooms_.at(key).available;
  }
  // Even if it still waits, which shows that it is awake.
  ledger.update(file_, claim_);
  return !claim_.waits();
}

void Lease::acquire(bool takes_all) {
  for (int tries = 0; !try_acquire(takes_all); ++tries) {
    if (tries == 4) log::note(reason_to_wait());
    throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

std::string Lease::reason_to_wait() const {
  const Request& request = claim_.request;
  std::vector<std::string> states;
  for (const GpuInfo& gpu : monitor_.gpus()) {
    const auto has_it = [&](const Keys& group) { return std::ranges::count(group, gpu.key()) > 0; };
    if (std::ranges::none_of(request.groups, has_it) || !rooms_.contains(gpu.key())) continue;
    const Room& room = rooms_.at(gpu.key());
    states.push_back(fmt::format("GPU {} has {} to give ({}; other programs use {})", gpu.index,
                                 format_bytes(room.available), format_count(room.holders, "lease"),
                                 format_bytes(room.outside)));
  }
  return fmt::format("waiting for {}{}: {}; `covey gpus` shows who holds them",
                     request.alone ? "a whole GPU" : format_bytes(request.bytes) + " on a GPU",
                     ahead_ > 0 ? ", behind " + format_count(ahead_, "other") : "", join(states));
}

void Lease::ask_for(Request request, std::string label, bool is_extra) {
  claim_.request = std::move(request);
  claim_.label = std::move(label);
  claim_.is_extra = is_extra;
}

bool Lease::waits_for(const Lease& other) const {
  return could_use(claim_.request, other.claim_.granted, rooms_);
}

void Lease::rename(std::string label) {
  claim_.label = std::move(label);
  Ledger().update(file_, claim_);
}

void Lease::resize(int64_t bytes) {
  claim_.request.bytes = bytes;
  claim_.request.alone = false;
  Ledger().update(file_, claim_);
}

void Lease::add_root(int pid) {
  claim_.roots.push_back(pid);
  Ledger().update(file_, claim_);
}

std::optional<int64_t> Lease::first_held_up() const {
  const Ledger ledger;
  std::optional<Rooms> rooms;
  for (const Claim& other : ledger.claims()) {
    if (!other.waits() || other.is_extra ||
        (other.pid == claim_.pid && other.pid_namespace == claim_.pid_namespace)) {
      continue;
    }
    if (!rooms) rooms = survey(monitor_, ledger.claims());
    if (is_held_up_by(other.request, claim_.granted, *rooms)) return other.ticket;
  }
  return std::nullopt;
}

std::vector<Use> Lease::measure(double seconds) const {
  std::vector<Use> uses;
  for (const GpuInfo& gpu : gpus()) {
    const Reading& reading = monitor_.read(gpu, seconds);
    Use& use = uses.emplace_back(seen_use(reading, claim_));
    if (use.bytes > 0 || !is_opaque(reading)) continue;
    // All that can be said is how the card's use has grown, and that only if nobody shares it.
    const auto shares = [&](const Claim& other) {
      return other.ticket != claim_.ticket && other.holds(gpu.key());
    };
    const bool is_listed = *use.is_present;
    use = {};
    if (claim_.request.alone || std::ranges::none_of(Ledger().claims(), shares)) {
      const int64_t growth = gpu.total_bytes - reading.free_bytes - outside_of(claim_, gpu.key());
      use = growth >= kLeastUse ? Use{true, growth} : Use{false, 0};
    }
    if (is_listed) use.is_present = true;
    // There the growth is the whole machine's, which shows nothing of the GPU.
    if (gpu.shares_host_memory) use.is_present.reset();
  }
  return uses;
}

std::vector<GpuInfo> Lease::gpus() const {
  std::vector<GpuInfo> held(claim_.granted.size());
  std::ranges::transform(claim_.granted, held.begin(),
                         [&](const std::string& key) { return *monitor_.find(key); });
  return held;
}

}  // namespace covey::gpu
