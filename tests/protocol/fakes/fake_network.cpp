#include "protocol/fakes/fake_network.h"

#include <cmath>
#include <condition_variable>
#include <deque>

#include "net/transport/calls.h"
#include "net/transport/transport.h"

namespace covey::testing {
namespace {

using Message = google::protobuf::MessageLite;

// What all calls on one channel share.
struct FakeConnection {
  int server_machine = 0;
  std::string caller_host;
  std::string caller_pem;
  std::atomic<bool> is_silent = false;
};

// Both directions of one call. Safe in any thread.
class Exchange {
 public:
  enum Side { Caller, Callee };

  struct Packet {
    std::string bytes = {};
    std::optional<grpc::Status> end = {};  // the last that its side sends
    double arrival = 0;
  };

  Exchange(Schedule& schedule, std::shared_ptr<FakeConnection> connection)
      : schedule_(schedule), connection_(std::move(connection)), caller_machine_(own_process()->machine) {
    attach(Caller, *own_process());
  }

  const FakeConnection& connection() const { return *connection_; }

  void attach(Side side, FakeProcess& process) {
    on_crash_.at(side).emplace(process.crash.get_token(), [this, side, &process] {
      if (process.has_lost_power) fall_silent(side);
      cancel(side);
    });
  }

  // False if the call is known to be broken.
  bool send(Side side, Packet packet, std::string_view what) {
    const Schedule::Fate fate = schedule_.step(what);
    const std::lock_guard lock(mutex_);
    if (has_come(ends_.at(side).broken_at)) return false;
    if (fate.hangs) connection_->is_silent = true;
    if (connection_->is_silent) return true;
    packet.arrival = next_arrival(side, fate.delay);
    if (fate.fails) {
      for (End& end : ends_) end.broken_at = std::min(end.broken_at, packet.arrival);
    } else {
      ends_.at(1 - side).inbox.push_back(std::move(packet));
    }
    changed_.notify_all();
    return true;
  }

  // The end comes again and again.
  Packet receive(Side side) {
    std::unique_lock lock(mutex_);
    End& own = ends_.at(side);
    while (!has_come(own.broken_at)) {
      const double next = own.inbox.empty() ? INFINITY : own.inbox.front().arrival;
      if (has_come(next)) {
        Packet packet = own.inbox.front();
        if (!packet.end) own.inbox.pop_front();
        return packet;
      }
      changed_.wait_until(lock, as_instant(std::min(next, own.broken_at)));
    }
    return {.end = grpc::Status(net::Code::UNAVAILABLE, "connection reset")};
  }

  bool read(Side side, Message& message) {
    const Packet packet = receive(side);
    return !packet.end && message.ParseFromString(packet.bytes);
  }

  bool write(Side side, const Message& message) {
    return send(side, {message.SerializeAsString()}, message.GetTypeName());
  }

  // The other side learns of it after what is already on its way.
  void cancel(Side side) {
    const std::lock_guard lock(mutex_);
    ends_.at(side).broken_at = 0;
    End& other = ends_.at(1 - side);
    if (!connection_->is_silent) other.broken_at = std::min(other.broken_at, next_arrival(side, 0) + 0.001);
    changed_.notify_all();
  }

  bool is_broken(Side side) const {
    const std::lock_guard lock(mutex_);
    return has_come(ends_.at(side).broken_at);
  }

 private:
  struct End {
    std::deque<Packet> inbox;
    double last_arrival = 0;
    double broken_at = INFINITY;
  };

  // What is being held up is lost, since no one is left to send it again.
  void fall_silent(Side side) {
    const std::lock_guard lock(mutex_);
    connection_->is_silent = true;
    std::erase_if(ends_.at(1 - side).inbox,
                  [](const Packet& packet) { return packet.arrival > fake_seconds() + 0.01; });
  }

  double next_arrival(Side from, double delay) {
    double& last = ends_.at(1 - from).last_arrival;
    return last = std::max(last, schedule_.arrival(caller_machine_, connection_->server_machine, delay));
  }

  Schedule& schedule_;
  const std::shared_ptr<FakeConnection> connection_;
  const int caller_machine_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<End, 2> ends_;
  std::array<std::optional<std::stop_callback<std::function<void()>>>, 2> on_crash_;
};

class FakeIncomingCall final : public net::IncomingCall {
 public:
  explicit FakeIncomingCall(Exchange& exchange) : exchange_(exchange) {}

  int64_t protocol() const override { return net::kProtocol; }
  std::string certificate_pem() const override { return exchange_.connection().caller_pem; }
  std::string host() const override { return exchange_.connection().caller_host; }
  bool is_cancelled() const override { return exchange_.is_broken(Exchange::Callee); }
  void cancel() override { exchange_.cancel(Exchange::Callee); }

 private:
  Exchange& exchange_;
};

// What is sent waits for the call's own thread, since a step of the schedule may pause its sender.
class FakeOrderStream final : public net::OrderStream {
 public:
  explicit FakeOrderStream(const net::IncomingCall& call)
      : pem_(call.certificate_pem()), host_(call.host()) {}

  int64_t protocol() const override { return net::kProtocol; }
  std::string certificate_pem() const override { return pem_; }
  std::string host() const override { return host_; }
  bool is_cancelled() const override { return is_cancelled_; }
  void cancel() override { is_cancelled_ = true; }

  void send(wire::Order order) override {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(order));
    changed_.notify_all();
  }

  void end(grpc::Status status) override {
    const std::lock_guard lock(mutex_);
    status_ = std::move(status);
    changed_.notify_all();
  }

  grpc::Status pass_on(const net::IncomingCall& call, net::IncomingCall::Writer<wire::Order>& writer) {
    while (!is_cancelled_ && !call.is_cancelled()) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(500), [&] { return status_ || !queue_.empty(); });
      if (queue_.empty() && status_) return *status_;
      const std::deque<wire::Order> orders = std::exchange(queue_, {});
      lock.unlock();
      for (const wire::Order& order : orders) writer.Write(order);
    }
    cancel();
    return grpc::Status::CANCELLED;
  }

 private:
  const std::string pem_;
  const std::string host_;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<wire::Order> queue_;
  std::optional<grpc::Status> status_;
};

template <class Content>
class CalleeStream final : public grpc::ServerReaderInterface<Content>,
                           public grpc::ServerWriterInterface<Content> {
 public:
  explicit CalleeStream(Exchange& exchange) : exchange_(exchange) {}

  bool Read(Content* content) override { return exchange_.read(Exchange::Callee, *content); }
  bool Write(const Content& content, grpc::WriteOptions /*options*/) override {
    return exchange_.write(Exchange::Callee, content);
  }
  void SendInitialMetadata() override {}
  bool NextMessageSize(uint32_t* /*size*/) override { return false; }

 private:
  Exchange& exchange_;
};

template <class Content>
class CallerStream final : public grpc::ClientReaderInterface<Content>,
                           public grpc::ClientWriterInterface<Content> {
 public:
  explicit CallerStream(Exchange& exchange) : exchange_(exchange) {}

  bool Read(Content* content) override { return exchange_.read(Exchange::Caller, *content); }
  bool Write(const Content& content, grpc::WriteOptions /*options*/) override {
    return exchange_.write(Exchange::Caller, content);
  }
  bool WritesDone() override {
    return exchange_.send(Exchange::Caller, {.end = grpc::Status()}, "the end of an upload");
  }
  grpc::Status Finish() override {
    while (true) {
      if (const std::optional<grpc::Status> end = exchange_.receive(Exchange::Caller).end) return *end;
    }
  }
  void WaitForInitialMetadata() override {}
  bool NextMessageSize(uint32_t* /*size*/) override { return false; }

 private:
  Exchange& exchange_;
};

using Handler = std::function<grpc::Status(const net::Services&, net::IncomingCall&, Exchange&)>;

class FakeListener;

}  // namespace

struct FakeNetwork::Host {
  int machine = 0;
  std::mutex mutex = {};
  FakeListener* listener = nullptr;
};

namespace {

class FakeListener final : public net::Listener {
 public:
  FakeListener(FakeNetwork::Host& host, const net::Services& services)
      : host_(host), services_(services), process_(*own_process()) {
    const std::lock_guard lock(host_.mutex);
    if (!process_.is_dead()) host_.listener = this;
  }

  ~FakeListener() override {
    if (const std::lock_guard lock(host_.mutex); host_.listener == this) host_.listener = nullptr;
    const auto is_over = [](const Served& served) { return served.is_over.load(); };
    for (int tenth = 0; tenth < 5 && !std::ranges::all_of(served_, is_over); ++tenth) sleep_for(0.1);
    for (const Served& served : served_) {
      if (!is_over(served)) served.exchange->cancel(Exchange::Callee);
    }
  }

  int port() const override { return 1; }

  // Under the host's lock. False if no one is there.
  bool accept(const std::shared_ptr<Exchange>& exchange, const Handler& handler) {
    if (process_.is_dead()) return false;
    served_.remove_if([](const Served& served) { return served.is_over.load(std::memory_order_relaxed); });
    exchange->attach(Exchange::Callee, process_);
    Served& served = served_.emplace_back();
    served.exchange = exchange;
    served.thread = std::jthread([this, &served, handler] {
      enter(process_);
      if (Exchange& own = *served.exchange; !own.receive(Exchange::Callee).end) {
        FakeIncomingCall call(own);
        own.send(Exchange::Callee, {.end = handler(services_, call, own)}, "the status of a call");
      }
      served.is_over = true;
    });
    return true;
  }

 private:
  struct Served {
    std::shared_ptr<Exchange> exchange;
    std::atomic<bool> is_over = false;
    std::jthread thread;
  };

  FakeNetwork::Host& host_;
  const net::Services services_;
  FakeProcess& process_;
  std::list<Served> served_;
};

class FakeOutgoingCall final : public net::OutgoingCall {
 public:
  FakeOutgoingCall(Schedule& schedule, FakeNetwork::Host& host, std::shared_ptr<FakeConnection> connection)
      : host_(host), exchange_(std::make_shared<Exchange>(schedule, std::move(connection))) {}

  ~FakeOutgoingCall() override { exchange_->cancel(Exchange::Caller); }

  void cancel() override { exchange_->cancel(Exchange::Caller); }

  grpc::Status renew(wire::Issued& /*issued*/) override {
    return {net::Code::UNIMPLEMENTED, "no certificate of these tests is ever half spent"};
  }

  Reader<wire::Order> join(const wire::Hello& hello) override {
    return open<wire::Order>("Join", [hello](const net::Services& services, auto& call, auto& stream) {
      const auto orders = std::make_shared<FakeOrderStream>(call);
      services.federation.join(orders, hello);
      return orders->pass_on(call, stream);
    });
  }
  Writer<wire::Heartbeat> beat() override {
    return open<wire::Heartbeat>("Beat", [](const net::Services& services, auto& call, auto& stream) {
      return services.federation.beat(call, stream);
    });
  }
  Reader<wire::Download> fetch(const wire::Wanted& wanted) override {
    return open<wire::Download>("Fetch", [wanted](const net::Services& services, auto& call, auto& stream) {
      return services.federation.fetch(call, wanted, stream);
    });
  }
  Writer<wire::Upload> submit() override {
    return open<wire::Upload>("Submit", [](const net::Services& services, auto& call, auto& stream) {
      return services.federation.submit(call, stream);
    });
  }
  Reader<wire::Reply> perform(const wire::PeerTask& peer_task) override {
    return open<wire::Reply>("Perform", [peer_task](const net::Services& services, auto& call, auto& stream) {
      return services.swarm->perform(call, peer_task, stream);
    });
  }
  Reader<wire::Download> fetch(const wire::WantedState& wanted) override {
    return open<wire::Download>("Fetch", [wanted](const net::Services& services, auto& call, auto& stream) {
      return services.swarm->fetch(call, wanted, stream);
    });
  }

 private:
  template <class Content, class Serve>
  std::unique_ptr<CallerStream<Content>> open(std::string_view method, Serve serve) {
    const Handler handler = [serve](const net::Services& services, net::IncomingCall& call,
                                    Exchange& exchange) {
      CalleeStream<Content> stream(exchange);
      return serve(services, call, stream);
    };
    if (exchange_->send(Exchange::Caller, {}, method) && !reaches_listener(handler)) {
      exchange_->send(Exchange::Callee, {.end = grpc::Status(net::Code::UNAVAILABLE, "connection refused")},
                      "a refused connection");
    }
    return std::make_unique<CallerStream<Content>>(*exchange_);
  }

  bool reaches_listener(const Handler& handler) {
    const std::lock_guard lock(host_.mutex);
    return host_.listener != nullptr && host_.listener->accept(exchange_, handler);
  }

  FakeNetwork::Host& host_;
  const std::shared_ptr<Exchange> exchange_;
};

class FakeChannel final : public net::Channel {
 public:
  FakeChannel(Schedule& schedule, FakeNetwork::Host& host, net::Address address, const net::Identity& own)
      : schedule_(schedule),
        host_(host),
        address_(std::move(address)),
        connection_(new FakeConnection{host.machine, own_process()->name, own.certificate.pem()}) {}

  std::shared_ptr<net::OutgoingCall> new_call() override {
    return std::make_shared<FakeOutgoingCall>(schedule_, host_, connection_);
  }

  void check(const grpc::Status& status) const override {
    if (!status.ok()) throw net::as_refusal(status, address_, false);
  }

 private:
  Schedule& schedule_;
  FakeNetwork::Host& host_;
  const net::Address address_;
  const std::shared_ptr<FakeConnection> connection_;
};

}  // namespace

FakeNetwork::FakeNetwork(Schedule& schedule, const std::vector<std::string>& hosts) : schedule_(schedule) {
  for (int machine = 0; machine < std::ssize(hosts); ++machine) {
    hosts_[hosts[machine]] = std::make_unique<Host>();
    hosts_[hosts[machine]]->machine = machine;
  }
}

FakeNetwork::~FakeNetwork() = default;

std::unique_ptr<net::Channel> FakeNetwork::dial(const net::Address& address, const net::Identity& own,
                                                const net::ChainCheck& /*check_chain*/) {
  return std::make_unique<FakeChannel>(schedule_, *hosts_.at(address.host), address, own);
}

std::unique_ptr<net::Listener> FakeNetwork::listen(const net::Address& address, const net::Services& services,
                                                   std::function<net::Identity()> /*identity*/,
                                                   net::Capacity /*capacity*/) {
  return std::make_unique<FakeListener>(*hosts_.at(address.host), services);
}

}  // namespace covey::testing
