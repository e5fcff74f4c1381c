// Who gets which GPU, and when. These are rules over plain values: no file, driver or clock is involved.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace covey::gpu {

// GPUs, by GpuInfo::key.
using Keys = std::vector<std::string>;

struct Request {
  std::vector<Keys> groups;  // a group is granted whole; most are one GPU
  int take = 1;              // how many groups
  int64_t bytes = 0;         // on each GPU
  bool alone = false;  // then nobody else is admitted to them, and `bytes` is only the least to start with

  bool names(const std::string& key) const;
};

// One holder's part in a card.
struct Holding {
  int64_t reserved = 0;
  bool alone = false;
  int64_t seen = 0;     // what its processes are known to use
  int64_t outside = 0;  // what other programs used when it was admitted
};

// What a card has to give.
struct Room {
  int64_t total = 0;
  int64_t available = 0;  // free, less what holders have reserved and not yet taken
  int64_t outside = 0;    // used by programs that hold no lease
  int holders = 0;
  bool held_alone = false;
};

using Rooms = std::map<std::string, Room>;

// `opaque` means that some of the card's use cannot be put down to a process, as in most containers. Growth
// since the holders came is then taken to be theirs, up to what they reserved.
Room room_on(int64_t total, int64_t free, bool opaque, std::span<const Holding> holdings);

// The GPUs that a request gets now, if any. Those that an earlier request could ever use are kept for it, so
// nobody starves. `earlier` are the requests that wait ahead of it.
std::optional<Keys> admit(const Request& request, std::span<const Request> earlier, const Rooms& rooms);

// Once every holder has left, beside what other programs use now.
bool could_ever_fit(const Request& request, const Rooms& rooms);

// Whether a request cannot be met now, and could use one of these GPUs once their holders left.
bool is_held_up_by(const Request& request, const Keys& held, const Rooms& rooms);

}  // namespace covey::gpu
