// Lines of text to and from one worker, over a Unix socket. Nothing here ever waits for the worker.
#pragma once

#include <poll.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/files.h"

namespace covey::workers {

class Channel {
 public:
  // Listens at `path` for one connection.
  explicit Channel(Path path);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // What to wait for before `exchange` can do more.
  pollfd wanted() const;

  // Accepts, sends and receives what it can.
  void exchange();

  // The next whole line, if any. Throws bad input if one is over 16 MiB.
  std::optional<std::string> take_line();

  // The descriptors must stay open until the worker has answered.
  void send(const std::string& line, std::vector<int> descriptors = {});

  // The process that connected, or 0.
  int peer() const { return peer_; }

 private:
  struct Outgoing {
    std::string bytes;
    std::vector<int> descriptors;
  };

  void accept();
  void flush();

  Path path_;
  Descriptor socket_;
  bool is_listening_ = true;
  int peer_ = 0;
  std::deque<Outgoing> outgoing_;
  std::string received_;
};

}  // namespace covey::workers
