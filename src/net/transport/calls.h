// The calls of covey.proto and swarm.proto, as each end sees them on any Network.
#pragma once

#include <grpcpp/support/sync_stream.h>

#include "net/network.h"
#include "net/refusal.h"
#include "swarm.pb.h"

namespace covey::net {

constexpr int kProtocol = 1;

// One call, which exactly one of the methods after `cancel` makes. It must outlive what that returns.
class OutgoingCall {
 public:
  template <class Message>
  using Reader = std::unique_ptr<grpc::ClientReaderInterface<Message>>;
  template <class Message>
  using Writer = std::unique_ptr<grpc::ClientWriterInterface<Message>>;

  virtual ~OutgoingCall() = default;

  // From any thread, even before the call is made.
  virtual void cancel() = 0;

  virtual grpc::Status renew(wire::Issued& issued) = 0;
  virtual Reader<wire::Order> join(const wire::Hello& hello) = 0;
  virtual Writer<wire::Heartbeat> beat() = 0;
  virtual Reader<wire::Download> fetch(const wire::Wanted& wanted) = 0;
  virtual Writer<wire::Upload> submit() = 0;

  virtual Reader<wire::Reply> perform(const wire::PeerTask& peer_task) = 0;
  virtual Reader<wire::Download> fetch(const wire::WantedState& wanted) = 0;
};

// Its methods are safe in any thread.
class Channel {
 public:
  virtual ~Channel() = default;

  // Nothing but `cancel` may be asked of it once the channel has gone.
  virtual std::shared_ptr<OutgoingCall> new_call() = 0;

  // Throws a Refusal unless the call went well.
  virtual void check(const grpc::Status& status) const = 0;
};

class IncomingCall {
 public:
  template <class Message>
  using Reader = grpc::ServerReaderInterface<Message>;
  template <class Message>
  using Writer = grpc::ServerWriterInterface<Message>;

  virtual ~IncomingCall() = default;

  // What the caller says that it speaks, or 0.
  virtual int64_t protocol() const = 0;

  // Empty if the caller showed none.
  virtual std::string certificate_pem() const = 0;

  virtual std::string host() const = 0;
  virtual bool is_cancelled() const = 0;

  // From any thread.
  virtual void cancel() = 0;
};

// The server's end of a Join, which lasts for days and so has no thread. Its methods are safe in any thread,
// never wait, and do nothing once the call is over.
class OrderStream : public IncomingCall {
 public:
  virtual void send(wire::Order order) = 0;

  // After all that has been sent.
  virtual void end(grpc::Status status) = 0;
};

// Each call to a service but `join` has a thread of its own. A peer answers only `status` of these.
class FederationService {
 public:
  virtual ~FederationService() = default;

  virtual grpc::Status status(IncomingCall& call, const wire::Enquiry& enquiry, wire::Overview& overview) = 0;

  virtual grpc::Status enrol(IncomingCall& /*call*/, const wire::Enrolment& /*enrolment*/,
                             wire::Issued& /*issued*/) {
    return unknown();
  }
  virtual grpc::Status renew(IncomingCall& /*call*/, wire::Issued& /*issued*/) { return unknown(); }
  virtual void join(const std::shared_ptr<OrderStream>& orders, const wire::Hello& /*hello*/) {
    orders->end(unknown());
  }
  virtual grpc::Status beat(IncomingCall& /*call*/, IncomingCall::Reader<wire::Heartbeat>& /*reader*/) {
    return unknown();
  }
  virtual grpc::Status fetch(IncomingCall& /*call*/, const wire::Wanted& /*wanted*/,
                             IncomingCall::Writer<wire::Download>& /*writer*/) {
    return unknown();
  }
  virtual grpc::Status submit(IncomingCall& /*call*/, IncomingCall::Reader<wire::Upload>& /*reader*/) {
    return unknown();
  }

 private:
  static grpc::Status unknown() { return {Code::UNIMPLEMENTED, ""}; }
};

class SwarmService {
 public:
  virtual ~SwarmService() = default;

  virtual grpc::Status perform(IncomingCall& call, const wire::PeerTask& peer_task,
                               IncomingCall::Writer<wire::Reply>& replies) = 0;
  virtual grpc::Status fetch(IncomingCall& call, const wire::WantedState& wanted,
                             IncomingCall::Writer<wire::Download>& downloads) = 0;
};

struct Services {
  FederationService& federation;
  SwarmService* swarm = nullptr;  // at a peer
};

// Its end gives the calls in progress a moment, cancels the rest, and waits for their threads.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual int port() const = 0;
};

}  // namespace covey::net
