#include "workers/channel.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/units.h"

namespace covey::workers {
namespace {

constexpr size_t kLongestLine = 16 * kMiB;

}  // namespace

Channel::Channel(Path path)
    : path_(std::move(path)),
      socket_(opened(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket")) {
  sockaddr_un address{AF_UNIX, {}};
  if (path_.string().copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
    throw failure(fmt::format("{} is too long a path for a socket", path_.string()),
                  "set TMPDIR to a shorter one");
  }
  // Open to any user, as a container's may be another. The folder above keeps the host's other users out.
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path_.c_str(), 0777) != 0 || listen(socket_.get(), 1) != 0) {
    throw system_failure("listen at " + path_.string());
  }
}

Channel::~Channel() {
  unlink(path_.c_str());
}

pollfd Channel::wanted() const {
  return {socket_.get(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

void Channel::accept() {
  const int connection = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
  socket_ = opened(connection, "accept a worker");
  is_listening_ = false;
  ucred credentials{};
  socklen_t size = sizeof credentials;
  getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  peer_ = credentials.pid;
}

void Channel::exchange() {
  if (is_listening_) accept();
  if (is_listening_) return;
  flush();
  std::array<char, 65536> piece;
  while (socket_ && received_.size() <= kLongestLine) {
    const ssize_t count = recv(socket_.get(), piece.data(), piece.size(), 0);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) socket_ = {};
    if (count > 0) received_.append(piece.data(), count);
  }
}

std::optional<std::string> Channel::take_line() {
  const size_t end = received_.find('\n');
  if (std::min(end, received_.size()) > kLongestLine) throw bad_input("it is over 16 MiB long", "");
  if (end == std::string::npos) return std::nullopt;
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return line;
}

void Channel::send(const std::string& line, std::vector<int> descriptors) {
  outgoing_.push_back({line + "\n", std::move(descriptors)});
  flush();
}

void Channel::flush() {
  while (!outgoing_.empty()) {
    Outgoing& next = outgoing_.front();
    iovec bytes{next.bytes.data(), next.bytes.size()};
    msghdr message{};
    message.msg_iov = &bytes;
    message.msg_iovlen = 1;
    const size_t size = next.descriptors.size() * sizeof(int);
    std::vector<char> control(CMSG_SPACE(size));
    if (size > 0) {
      const cmsghdr header{CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(control.data(), &header, sizeof header);
      std::memcpy(control.data() + CMSG_LEN(0), next.descriptors.data(), size);
      message.msg_control = control.data();
      message.msg_controllen = control.size();
    }
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return;
    // Otherwise the worker has gone, and its supervisor will say how.
    if (count < 0) return outgoing_.clear();
    next.descriptors.clear();
    next.bytes.erase(0, count);
    if (next.bytes.empty()) outgoing_.pop_front();
  }
}

}  // namespace covey::workers
