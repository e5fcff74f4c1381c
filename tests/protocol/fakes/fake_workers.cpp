#include "protocol/fakes/fake_workers.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "workers/messages.h"

namespace covey::testing {

int rounds_remembered(const Path& state_dir) {
  return std::filesystem::exists(state_dir / "rounds")
             ? static_cast<int>(read_file(state_dir / "rounds").size())
             : 0;
}

class FakeLauncher::Worker final : public workers::Process {
 public:
  Worker(const FakeLauncher& launcher, int client, const Path& socket) : launcher_(launcher) {
    std::array<int, 2> ends{};
    ensure(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "sockets can be made");
    lifeline_ = Descriptor(ends[0]);
    far_end_ = Descriptor(ends[1]);
    thread_ = std::jthread([this, client, socket] {
      try {
        serve(client, socket);
      } catch (const Exit& exit) {
        ending_.wait_status = exit.wait_status;
      }
      socket_ = {};
      shutdown(far_end_.get(), SHUT_WR);
    });
  }

  ~Worker() override { kill(); }

  int pid() const override { return 0; }
  int descriptor() const override { return lifeline_.get(); }
  void kill() const override { shutdown(lifeline_.get(), SHUT_WR); }

  workers::Ending wait() override {
    if (thread_.joinable()) thread_.join();
    return ending_;
  }

 private:
  using Json = nlohmann::json;
  using End = Conduct::End;

  struct Exit {
    int wait_status = 0;
  };

  // Until the time is up, or `descriptor` can be read. Either may be -1.
  void await(int descriptor, double seconds) const {
    std::array<pollfd, 2> watched{{{far_end_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
    poll(watched.data(), watched.size(), static_cast<int>(std::lround(1000 * seconds)));
    if (watched[0].revents != 0) throw Exit{SIGKILL};
  }

  void say(const std::string& line) const {
    send(socket_.get(), (line + "\n").data(), line.size() + 1, MSG_NOSIGNAL);
  }

  // A task's files come with it.
  Json hear() {
    while (received_.find('\n') == std::string::npos) {
      await(socket_.get(), -1);
      std::array<char, 4096> piece{};
      std::array<int, 2> files{};
      alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof files)> control{};
      iovec bytes{piece.data(), piece.size()};
      msghdr message{nullptr, 0, &bytes, 1, control.data(), control.size(), 0};
      const ssize_t count = recvmsg(socket_.get(), &message, 0);
      if (count <= 0) throw Exit{SIGPIPE};
      received_.append(piece.data(), count);
      if (message.msg_controllen == 0) continue;
      std::memcpy(files.data(), control.data() + CMSG_LEN(0), sizeof files);
      model_ = Descriptor(files[0]);
      reply_ = Descriptor(files[1]);
    }
    const std::string line = received_.substr(0, received_.find('\n'));
    received_.erase(0, line.size() + 1);
    return Json::parse(line);
  }

  void behave(const Conduct& conduct) const {
    await(-1, conduct.seconds);
    if (conduct.end == End::Crashes) throw Exit{SIGSEGV};
    if (conduct.end == End::SendsNonsense) say("nonsense");
    if (conduct.end == End::SendsNonsense || conduct.end == End::Hangs) await(-1, -1);
  }

  void serve(int client, const Path& path) {
    socket_ = opened(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket");
    sockaddr_un address{AF_UNIX, {}};
    path.string().copy(address.sun_path, sizeof address.sun_path - 1);
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw Exit{SIGPIPE};
    }
    behave(launcher_.script_("start", client, 0));
    say(R"({"type": "hello", "protocol": 1})");
    hear();
    for (Json task = hear(); task.at("type") == "task"; task = hear()) {
      const Conduct conduct = launcher_.script_(task.at("kind"), task.at("index"), task.at("round"));
      // Before any fault, which thus leaves a state that must be undone.
      const Json reply = perform(task);
      behave(conduct);
      say(reply.dump());
      if (conduct.end == End::AnswersAndExits) return;
    }
  }

  Json perform(const Json& task) {
    Json reply{{"type", "reply"}, {"examples", 1}, {"metrics", {{"loss", 1}}}, {"tensors", Json::array()}};
    if (task.at("kind") == "evaluate") return reply;
    Tensors weights = toy_weights();
    if (task.at("kind") == "train") {
      StoredTensors model{model_.get()};
      for (const Json& tensor : task.at("tensors")) {
        model.tensors.push_back(weights.at(tensor.at("name")));
        model.tensors.back().offset = tensor.at("offset");
      }
      const Path state_dir = task.at("state_dir").get<std::string>();
      if (memory_ < 0 || !launcher_.remembers_) memory_ = rounds_remembered(state_dir);
      weights = toy_update(load(model), task.at("index"), task.at("round"), memory_);
      File(state_dir / "rounds", File::Mode::Replace).write(std::string(++memory_, '|'));
      reply["examples"] = toy_examples(task.at("index"), task.at("round"), launcher_.only_);
    }
    reply["tensors"] = Json::parse(workers::describe_tensors(store(weights, reply_.get()).tensors));
    return reply;
  }

  const FakeLauncher& launcher_;
  Descriptor lifeline_;  // closed for writing to kill the worker, as the far end is once it has gone
  Descriptor far_end_;
  Descriptor socket_;
  Descriptor model_;
  Descriptor reply_;
  std::string received_;
  int memory_ = -1;
  workers::Ending ending_;
  std::jthread thread_;
};

workers::Launcher::Started FakeLauncher::start(int client, const Path& socket, int /*output*/,
                                               const gpu::Lease* /*lease*/) {
  return {"toy", std::make_unique<Worker>(*this, client, socket)};
}

}  // namespace covey::testing
