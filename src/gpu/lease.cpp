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

Lease::Lease(Monitor& monitor, Request request, std::string label)
    : monitor_(monitor),
      claim_{.pid = getpid(),
             .user = user_name(),
             .label = std::move(label),
             .request = std::move(request),
             .pid_namespace = pid_namespace()} {
  std::tie(file_, path_) = LeaseTable().enter(claim_);
}

Lease::~Lease() {
  LeaseTable::remove(path_);
}

bool Lease::try_acquire(bool takes_all) {
  if (!claim_.waits()) return true;
  // Before the lock, since the driver can be slow. Whoever comes or goes meanwhile is only counted too high.
  monitor_.read_all();
  const LeaseTable table;
  std::vector<Request> earlier;
  for (const Claim& other : table.claims()) {
    if (other.waits() && !other.is_extra && other.ticket < claim_.ticket) earlier.push_back(other.request);
  }
  ahead_ = static_cast<int>(earlier.size());
  rooms_ = survey(monitor_, table.claims());
  claim_.granted = admit(claim_.request, earlier, rooms_).value_or(Keys());
  for (const std::string& key : claim_.granted) {
    claim_.outside[key] = rooms_.at(key).outside;
    if (rooms_.at(key).holders > 0) shared_.insert(key);
    if (takes_all) claim_.request.bytes = rooms_.at(key).available;
  }
  // Even if it still waits, which shows that it is awake.
  table.update(file_, claim_);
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
    if (!request.names(gpu.key()) || !rooms_.contains(gpu.key())) continue;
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

bool Lease::could_ever_have(int64_t bytes) const {
  return could_ever_fit({claim_.request.groups, claim_.request.take, bytes}, rooms_);
}

void Lease::rename(std::string label) {
  claim_.label = std::move(label);
  LeaseTable().update(file_, claim_);
}

void Lease::resize(int64_t bytes) {
  claim_.request.bytes = bytes;
  claim_.request.alone = false;
  LeaseTable().update(file_, claim_);
}

void Lease::add_root(int pid) {
  claim_.roots.push_back(pid);
  LeaseTable().update(file_, claim_);
}

std::optional<int64_t> Lease::first_held_up() const {
  const auto is_in_line = [&](const Claim& other) {
    return other.waits() && !other.is_extra &&
           (other.pid != claim_.pid || other.pid_namespace != claim_.pid_namespace);
  };
  const std::vector<Claim> claims = LeaseTable().claims();
  if (std::ranges::none_of(claims, is_in_line)) return std::nullopt;
  monitor_.read_all();
  const Rooms rooms = survey(monitor_, claims);
  for (const Claim& other : claims) {
    if (is_in_line(other) && is_held_up_by(other.request, claim_.granted, rooms)) return other.ticket;
  }
  return std::nullopt;
}

std::vector<Use> Lease::measure(double seconds) {
  std::vector<Use> uses;
  for (const GpuInfo& gpu : gpus()) {
    const std::string key = gpu.key();
    const Reading& reading = monitor_.read(gpu, seconds);
    // What other programs had at the start cannot be more than is in use now.
    if (const int64_t used = gpu.total_bytes - reading.free_bytes; used < claim_.outside[key]) {
      claim_.outside[key] = used;
      LeaseTable().update(file_, claim_);
    }
    const auto shares = [&](const Claim& other) { return other.ticket != claim_.ticket && other.holds(key); };
    const bool is_unsure = is_opaque(reading);
    if (is_unsure && !shared_.contains(key) && std::ranges::any_of(LeaseTable().claims(), shares)) {
      shared_.insert(key);
    }
    const Use& use = uses.emplace_back(use_of(claim_, gpu, reading, !shared_.contains(key)));
    free_in_use_[key] =
        is_unsure && use.is_present != false && !gpu.shares_host_memory ? reading.free_bytes : -kLeastUse;
  }
  return uses;
}

bool Lease::is_memory_back() const {
  return std::ranges::all_of(free_in_use_, [&](const auto& entry) {
    return entry.second < 0 ||
           monitor_.read(*monitor_.find(entry.first)).free_bytes >= entry.second + kLeastUse;
  });
}

std::vector<GpuInfo> Lease::gpus() const {
  std::vector<GpuInfo> held(claim_.granted.size());
  std::ranges::transform(claim_.granted, held.begin(),
                         [&](const std::string& key) { return *monitor_.find(key); });
  return held;
}

}  // namespace covey::gpu
