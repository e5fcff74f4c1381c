#include "swarm/peer_endpoint.h"

#include <future>

#include "base/text.h"
#include "base/units.h"
#include "net/pki/digest.h"
#include "net/transport/authenticator.h"
#include "net/transport/transport.h"
#include "net/transport/wire.h"
#include "swarm/overview.h"

namespace covey::swarm {
namespace {

using net::IncomingCall;

// Well within the shortest lease.
constexpr double kBeatSeconds = 0.5;

Offer offer_in(const wire::Offer& offer) {
  return {offer.round(), offer.term(), offer.sha256()};
}

// What both services need.
struct ServiceState {
  PeerContext& context() const {
    if (opened == nullptr) throw net::Refusal(net::Code::ABORTED, "the peer is still joining");
    return *opened;
  }

  net::Authenticator authenticator;
  std::atomic<PeerContext*> opened = nullptr;
  std::atomic<Stopwatch> since_sending = {};
  std::stop_source closing = {};
};

class StatusService final : public net::FederationService {
 public:
  explicit StatusService(ServiceState& shared) : shared_(shared) {}

  grpc::Status status(IncomingCall& call, const wire::Enquiry& /*enquiry*/,
                      wire::Overview& overview) override {
    return shared_.authenticator.attend(call, [&] {
      shared_.authenticator.identify(call, true);
      if (shared_.opened == nullptr)
        throw net::Refusal(net::Code::UNAVAILABLE, "the peer is still joining", "ask again in a moment");
      const PeerContext& context = shared_.context();
      overview =
          net::to_wire(overview_of(context.job, *context.membership.view(), context.replica.held().get()));
    });
  }

 private:
  ServiceState& shared_;
};

class PeerService final : public net::SwarmService {
 public:
  using Replies = IncomingCall::Writer<wire::Reply>;
  using Downloads = IncomingCall::Writer<wire::Download>;

  explicit PeerService(ServiceState& shared) : shared_(shared) {}

  grpc::Status perform(IncomingCall& call, const wire::PeerTask& peer_task, Replies& replies) override {
    return attend(call, peer_task.run(), [&](PeerContext& context, const std::string& caller) {
      replies.Write({});
      const std::shared_ptr<const View> view = context.membership.view();
      if (view->member(caller) == nullptr)
        throw net::Refusal(net::Code::ABORTED, "it has not seen this peer join");
      peer_task.has_store()
          ? store(context, *view->member(caller), offer_in(peer_task.store()), replies)
          : answer(context, *view->member(caller), net::from_wire(peer_task.task()), replies);
    });
  }

  grpc::Status fetch(IncomingCall& call, const wire::WantedState& wanted, Downloads& downloads) override {
    return attend(call, wanted.run(), [&](PeerContext& context, const std::string& /*caller*/) {
      if (wanted.has_state()) return send_state(context, wanted, downloads);
      const std::shared_ptr<const net::PendingTask> pending = context.led_task.get();
      if (!pending || pending->task().model_checksum != wanted.model_checksum()) {
        throw net::Refusal(net::Code::ABORTED, "it no longer has that model");
      }
      send(context, pending->model().tensors, downloads,
           [&](int bytes, const auto& write) { net::send_chunks(pending->model(), bytes, write); });
    });
  }

 private:
  grpc::Status attend(const IncomingCall& call, const std::string& run,
                      const std::function<void(PeerContext&, const std::string& caller)>& handler) {
    // A peer that is a moment behind another is no cause for a warning.
    std::optional<net::Refusal> mistimed;
    const grpc::Status status = shared_.authenticator.attend(call, [&] {
      const std::string caller = shared_.authenticator.identify(call).name;
      try {
        PeerContext& context = shared_.context();
        require_listed(context, caller, run);
        handler(context, caller);
      } catch (const net::Refusal& refusal) {
        if (refusal.code() != net::Code::ABORTED) throw;
        mistimed = refusal;
      }
    });
    return mistimed ? net::as_status(*mistimed) : status;
  }

  static void require_listed(const PeerContext& context, const std::string& caller, const std::string& run) {
    const ClientList& peers = context.job.clients;
    if (run != context.membership.run())
      throw net::Refusal(net::Code::FAILED_PRECONDITION, "the two are in different runs");
    for (int peer = 0; peer < peers.count; ++peer) {
      if (peers.name(peer) == caller) return;
    }
    throw net::Refusal(net::Code::PERMISSION_DENIED, "the job does not list the peer " + in_quotes(caller));
  }

  void store(PeerContext& context, const Member& leader, const Offer& offer, Replies& replies) const {
    // It goes on if the leader has enough without this peer, which needs it all the same.
    std::future<SharedState> stored = std::async(std::launch::async, [&] {
      return context.replica.obtain(offer,
                                    context.links.state_from(leader, offer, shared_.closing.get_token()));
    });
    while (stored.wait_for(std::chrono::duration<double>(kBeatSeconds)) != std::future_status::ready)
      replies.Write({});
    if (stored.get()->offer.sha256 != offer.sha256)
      throw net::Refusal(net::Code::ABORTED, "that round is over");
  }

  void answer(PeerContext& context, const Member& leader, const net::Task& task, Replies& replies) const {
    if (task.kind == net::Task::Kind::Finish)
      throw net::Refusal(net::Code::INVALID_ARGUMENT, "a swarm has no such task");
    const std::shared_ptr<TaskQueue::Work> work =
        context.task_queue.ask(task, [&links = context.links, leader, task](const Descriptor& file) {
          return links.fetch_model(leader, task.model_checksum, file);
        });
    TaskQueue::Outcome outcome;
    while ((outcome = context.task_queue.wait(*work, kBeatSeconds, {})).is_pending) {
      if (!replies.Write({})) return;
    }
    wire::Reply reply;
    reply.mutable_result()->set_has_failed(true);
    if (outcome.answer) {
      *reply.mutable_result() = net::to_wire(*outcome.answer);
      reply.set_weight(outcome.answer->report.weight);
      reply.set_has_finished(outcome.answer->has_finished);
    }
    if (!replies.Write(reply) || !outcome.answer) return;
    net::send_chunks(outcome.answer->stored, std::min(task.chunk_bytes, kLargestPeerChunk),
                     [&](wire::Chunk& chunk) { return net::write_chunk<wire::Reply>(replies, chunk); });
  }

  template <class Chunker>
  void send(const PeerContext& context, const std::vector<TensorInfo>& tensors, Downloads& downloads,
            Chunker chunker) {
    wire::Download first;
    net::to_wire(tensors, *first.mutable_tensors());
    downloads.Write(first);
    chunker(std::min(net::chunk_bytes_for(context.job.clients.count), kLargestPeerChunk),
            [&](wire::Chunk& chunk) {
              shared_.since_sending = Stopwatch();
              return net::write_chunk<wire::Download>(downloads, chunk);
            });
  }

  void send_state(const PeerContext& context, const wire::WantedState& wanted, Downloads& downloads) {
    const SharedState state = context.replica.find(offer_in(wanted.state()));
    if (!state) throw net::Refusal(net::Code::ABORTED, "it does not have that round either");
    const Descriptor log = context.replica.open_log();
    const int64_t log_end = state->log_start().bytes;
    const int64_t log_start = std::clamp<int64_t>(wanted.log_start(), 0, log_end);
    // The empty tensor brings the zeros that the packed form has before the log.
    const StoredTensors checkpoint{state->file.get(),
                                   {{"checkpoint", kUint8, {state->bytes}}, {"padding", kUint8, {0}}}};
    const StoredTensors lines{log.get(), {{"log", kUint8, {log_end - log_start}, log_start}}};
    send(context, {checkpoint.tensors[0], lines.tensors[0]}, downloads, [&](int bytes, const auto& write) {
      if (net::send_chunks(checkpoint, bytes, write))
        net::send_chunks(lines, bytes, write, {.sent = packed_size(checkpoint.tensors)});
    });
  }

  ServiceState& shared_;
};

}  // namespace

struct PeerEndpoint::Parts {
  ServiceState shared;
  StatusService status{shared};
  PeerService swarm{shared};
  std::unique_ptr<net::Listener> listener = {};
};

PeerEndpoint::PeerEndpoint(net::Network& network, const net::IdentityFolder& identity,
                           const net::Address& listen)
    : parts_(new Parts{{{identity.load().authority,
                         [identity](const std::string& key) { return identity.is_revoked(key); }}}}) {
  // Weights only ever come in as replies.
  parts_->listener = network.listen(listen, {parts_->status, &parts_->swarm},
                                    [identity] { return identity.load(); }, {kLargestPeerChunk});
}

PeerEndpoint::~PeerEndpoint() {
  parts_->shared.closing.request_stop();
}

int PeerEndpoint::port() const {
  return parts_->listener->port();
}

void PeerEndpoint::open(PeerContext& context) {
  parts_->shared.opened = &context;
}

bool PeerEndpoint::is_sending(double seconds) const {
  return parts_->shared.since_sending.load().seconds() < seconds;
}

}  // namespace covey::swarm
