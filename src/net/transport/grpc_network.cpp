// Passes each call of calls.h to or from the code that gRPC generates.
#include <list>

#include "base/text.h"
#include "covey.grpc.pb.h"
#include "net/transport/calls.h"
#include "net/transport/listener.h"
#include "swarm.grpc.pb.h"

namespace covey::net {
namespace {

class GrpcChannel final : public Channel {
 public:
  GrpcChannel(const Address& address, const Identity& own, const ChainCheck& check_chain)
      : secure_(address, &own, check_chain), federation_(secure_.channel()), swarm_(secure_.channel()) {}

  std::shared_ptr<OutgoingCall> new_call() override { return std::make_shared<Call>(*this); }
  void check(const grpc::Status& status) const override { secure_.check(status); }

 private:
  class Call final : public OutgoingCall {
   public:
    explicit Call(GrpcChannel& channel) : federation_(channel.federation_), swarm_(channel.swarm_) {}

    void cancel() override { context_->TryCancel(); }

    grpc::Status renew(wire::Issued& issued) override {
      return federation_.Renew(context_.get(), {}, &issued);
    }
    Reader<wire::Order> join(const wire::Hello& hello) override {
      return federation_.Join(context_.get(), hello);
    }
    Writer<wire::Heartbeat> beat() override { return federation_.Beat(context_.get(), &nothing_); }
    Reader<wire::Download> fetch(const wire::Wanted& wanted) override {
      return federation_.Fetch(context_.get(), wanted);
    }
    Writer<wire::Upload> submit() override { return federation_.Submit(context_.get(), &nothing_); }

    Reader<wire::Reply> perform(const wire::PeerTask& peer_task) override {
      return swarm_.Perform(context_.get(), peer_task);
    }
    Reader<wire::Download> fetch(const wire::WantedState& wanted) override {
      return swarm_.Fetch(context_.get(), wanted);
    }

   private:
    wire::Federation::Stub& federation_;
    wire::Swarm::Stub& swarm_;
    const std::shared_ptr<grpc::ClientContext> context_ = net::new_call();
    wire::Empty nothing_;
  };

  const SecureChannel secure_;
  wire::Federation::Stub federation_;
  wire::Swarm::Stub swarm_;
};

class GrpcIncomingCall final : public IncomingCall {
 public:
  explicit GrpcIncomingCall(grpc::ServerContextBase* context) : context_(*context) {}

  int64_t protocol() const override {
    const auto entry = context_.client_metadata().find(kProtocolKey);
    if (entry == context_.client_metadata().end()) return 0;
    return parse_integer({entry->second.data(), entry->second.size()}).value_or(0);
  }

  std::string certificate_pem() const override {
    const std::vector<grpc::string_ref> found =
        context_.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
    return found.empty() ? "" : std::string(found[0].data(), found[0].size());
  }

  std::string host() const override {
    // "ipv4:10.0.0.5:4242" or "ipv6:%5B::1%5D:4242"
    const std::string peer = context_.peer();
    const std::string name = peer.substr(0, peer.rfind(':')).substr(peer.find(':') + 1);
    return name.starts_with("%5B") ? name.substr(3, name.size() - 6) : name;
  }

  bool is_cancelled() const override { return context_.IsCancelled(); }
  void cancel() override { context_.TryCancel(); }

 private:
  grpc::ServerContextBase& context_;
};

class GrpcOrderStream final : public OrderStream, public grpc::ServerWriteReactor<wire::Order> {
 public:
  // It keeps itself for as long as gRPC needs it.
  static std::shared_ptr<GrpcOrderStream> open(grpc::CallbackServerContext* context) {
    const auto stream = std::make_shared<GrpcOrderStream>(GrpcIncomingCall(context));
    return stream->self_ = stream;
  }

  explicit GrpcOrderStream(const IncomingCall& call)
      : protocol_(call.protocol()), certificate_pem_(call.certificate_pem()), host_(call.host()) {}

  int64_t protocol() const override { return protocol_; }
  std::string certificate_pem() const override { return certificate_pem_; }
  std::string host() const override { return host_; }
  bool is_cancelled() const override { return is_cancelled_; }

  void cancel() override {
    is_cancelled_ = true;
    end(grpc::Status::CANCELLED);
  }

  void send(wire::Order order) override {
    std::unique_lock lock(mutex_);
    if (status_) return;
    queue_.push_back(std::move(order));
    if (queue_.size() == 1) return go_on(lock);
    // A site that reads nothing may not fill the memory.
    if (queue_.size() < kMostQueuedOrders) return;
    lock.unlock();
    cancel();
  }

  void end(grpc::Status status) override {
    std::unique_lock lock(mutex_);
    if (status_) return;
    status_ = std::move(status);
    if (queue_.empty()) go_on(lock);
  }

  void OnWriteDone(bool is_sent) override {
    if (!is_sent) cancel();
    std::unique_lock lock(mutex_);
    is_cancelled_ ? queue_.clear() : queue_.pop_front();
    go_on(lock);
  }

  void OnCancel() override { cancel(); }
  void OnDone() override { const std::shared_ptr<GrpcOrderStream> last = std::move(self_); }

 private:
  static constexpr size_t kMostQueuedOrders = 64;

  // When no write is in flight. gRPC may react at once, so it is called without the lock.
  void go_on(std::unique_lock<std::mutex>& lock) {
    const wire::Order* next = queue_.empty() ? nullptr : &queue_.front();
    const std::optional<grpc::Status> status = status_;
    lock.unlock();
    if (next != nullptr) return StartWrite(next);
    if (status) Finish(*status);
  }

  const int64_t protocol_;
  const std::string certificate_pem_;
  const std::string host_;
  std::shared_ptr<GrpcOrderStream> self_;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::list<wire::Order> queue_;  // the first is being written
  std::optional<grpc::Status> status_;
};

class FederationAdapter final : public wire::Federation::WithCallbackMethod_Join<wire::Federation::Service> {
 public:
  explicit FederationAdapter(FederationService& service) : service_(service) {}

  grpc::Status Enrol(grpc::ServerContext* context, const wire::Enrolment* enrolment,
                     wire::Issued* issued) override {
    GrpcIncomingCall call(context);
    return service_.enrol(call, *enrolment, *issued);
  }
  grpc::Status Renew(grpc::ServerContext* context, const wire::Empty* /*nothing*/,
                     wire::Issued* issued) override {
    GrpcIncomingCall call(context);
    return service_.renew(call, *issued);
  }
  grpc::Status Status(grpc::ServerContext* context, const wire::Enquiry* enquiry,
                      wire::Overview* overview) override {
    GrpcIncomingCall call(context);
    return service_.status(call, *enquiry, *overview);
  }
  grpc::ServerWriteReactor<wire::Order>* Join(grpc::CallbackServerContext* context,
                                              const wire::Hello* hello) override {
    const std::shared_ptr<GrpcOrderStream> orders = GrpcOrderStream::open(context);
    service_.join(orders, *hello);
    return orders.get();
  }
  grpc::Status Beat(grpc::ServerContext* context, grpc::ServerReader<wire::Heartbeat>* reader,
                    wire::Empty* /*nothing*/) override {
    GrpcIncomingCall call(context);
    return service_.beat(call, *reader);
  }
  grpc::Status Fetch(grpc::ServerContext* context, const wire::Wanted* wanted,
                     grpc::ServerWriter<wire::Download>* writer) override {
    GrpcIncomingCall call(context);
    return service_.fetch(call, *wanted, *writer);
  }
  grpc::Status Submit(grpc::ServerContext* context, grpc::ServerReader<wire::Upload>* reader,
                      wire::Empty* /*nothing*/) override {
    GrpcIncomingCall call(context);
    return service_.submit(call, *reader);
  }

 private:
  FederationService& service_;
};

class SwarmAdapter final : public wire::Swarm::Service {
 public:
  explicit SwarmAdapter(SwarmService& service) : service_(service) {}

  grpc::Status Perform(grpc::ServerContext* context, const wire::PeerTask* peer_task,
                       grpc::ServerWriter<wire::Reply>* replies) override {
    GrpcIncomingCall call(context);
    return service_.perform(call, *peer_task, *replies);
  }
  grpc::Status Fetch(grpc::ServerContext* context, const wire::WantedState* wanted,
                     grpc::ServerWriter<wire::Download>* downloads) override {
    GrpcIncomingCall call(context);
    return service_.fetch(call, *wanted, *downloads);
  }

 private:
  SwarmService& service_;
};

class GrpcListener final : public Listener {
 public:
  GrpcListener(const Address& address, const Services& services, std::function<Identity()> identity,
               Capacity capacity)
      : federation_(services.federation) {
    std::vector<grpc::Service*> all{&federation_};
    if (services.swarm != nullptr) all.push_back(&swarm_.emplace(*services.swarm));
    secure_.emplace(address, all, std::move(identity), capacity);
  }

  int port() const override { return secure_.value().port(); }

 private:
  FederationAdapter federation_;
  std::optional<SwarmAdapter> swarm_;
  std::optional<SecureListener> secure_;
};

class GrpcNetwork final : public Network {
 public:
  std::unique_ptr<Channel> dial(const Address& address, const Identity& own,
                                const ChainCheck& check_chain) override {
    return std::make_unique<GrpcChannel>(address, own, check_chain);
  }

  std::unique_ptr<Listener> listen(const Address& address, const Services& services,
                                   std::function<Identity()> identity, Capacity capacity) override {
    return std::make_unique<GrpcListener>(address, services, std::move(identity), capacity);
  }
};

}  // namespace

Network& grpc_network() {
  static GrpcNetwork network;
  return network;
}

}  // namespace covey::net
