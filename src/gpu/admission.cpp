#include "gpu/admission.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace covey::gpu {
namespace {

// The driver keeps a little of an idle card, which must not bar a request for all of it.
bool fits_once_idle(const Request& request, const Room& room) {
  return request.bytes <= (room.outside <= room.total / 32 ? room.total : room.total - room.outside);
}

bool fits_now(const Request& request, const Room& room) {
  if (room.holders == 0) return fits_once_idle(request, room);
  return !request.alone && !room.held_alone && request.bytes <= room.available;
}

// A GPU that this process cannot see is taken to suit.
std::set<std::string> ever_usable(const Request& request, const Rooms& rooms) {
  std::set<std::string> usable;
  int groups = 0;
  for (const Keys& group : request.groups) {
    const auto suits = [&](const std::string& key) {
      return !rooms.contains(key) || fits_once_idle(request, rooms.at(key));
    };
    if (!std::ranges::all_of(group, suits)) continue;
    usable.insert(group.begin(), group.end());
    ++groups;
  }
  return groups >= request.take ? usable : std::set<std::string>();
}

}  // namespace

bool Request::names(const std::string& key) const {
  return std::ranges::any_of(groups, [&](const Keys& group) { return std::ranges::count(group, key) > 0; });
}

bool could_ever_fit(const Request& request, const Rooms& rooms) {
  return !ever_usable(request, rooms).empty();
}

Room room_on(int64_t total, int64_t free, bool opaque, std::span<const Holding> holdings) {
  Room room{.total = total, .holders = static_cast<int>(holdings.size())};
  int64_t unexplained = total - free;
  int64_t untaken = 0;
  int64_t earlier_outside = 0;
  for (const Holding& holding : holdings) {
    unexplained -= holding.seen;
    untaken += std::max<int64_t>(0, (holding.alone ? total : holding.reserved) - holding.seen);
    earlier_outside = std::max(earlier_outside, holding.outside);
    room.held_alone = room.held_alone || holding.alone;
  }
  const int64_t taken_unseen = opaque ? std::clamp<int64_t>(unexplained - earlier_outside, 0, untaken) : 0;
  room.available = std::max<int64_t>(0, free - (untaken - taken_unseen));
  room.outside = std::max<int64_t>(0, unexplained - taken_unseen);
  return room;
}

std::optional<Keys> admit(const Request& request, std::span<const Request> earlier, const Rooms& rooms) {
  std::set<std::string> kept;
  for (const Request& other : earlier) kept.merge(ever_usable(other, rooms));
  // Spread out first, since sharing a GPU slows both; then take the most room.
  std::vector<std::tuple<int, int64_t, size_t>> fitting;
  for (size_t index = 0; index < request.groups.size(); ++index) {
    const Keys& group = request.groups[index];
    const auto fits = [&](const std::string& key) {
      return !kept.contains(key) && rooms.contains(key) && fits_now(request, rooms.at(key));
    };
    if (!std::ranges::all_of(group, fits)) continue;
    int holders = 0;
    int64_t least = INT64_MAX;
    for (const std::string& key : group) {
      holders += rooms.at(key).holders;
      least = std::min(least, rooms.at(key).available);
    }
    fitting.emplace_back(holders, -least, index);
  }
  if (std::ssize(fitting) < request.take) return std::nullopt;
  std::ranges::sort(fitting);
  Keys granted;
  for (const auto& [holders, shortage, index] : std::span(fitting).first(request.take)) {
    granted.insert(granted.end(), request.groups[index].begin(), request.groups[index].end());
  }
  return granted;
}

bool is_held_up_by(const Request& request, const Keys& held, const Rooms& rooms) {
  const std::set<std::string> usable = ever_usable(request, rooms);
  return std::ranges::any_of(held, [&](const std::string& key) { return usable.contains(key); }) &&
         !admit(request, {}, rooms);
}

}  // namespace covey::gpu
