#include "swarm/links.h"

#include <unistd.h>

#include "base/machine.h"
#include "base/signals.h"
#include "base/units.h"
#include "net/pki/digest.h"
#include "net/transport/calls.h"
#include "net/transport/transport.h"
#include "net/transport/wire.h"
#include "swarm/waiting.h"

namespace covey::swarm {
namespace {

using net::Code;
using net::Refusal;

void put_offer(const Offer& offer, wire::Offer& out) {
  out.set_round(offer.round);
  out.set_term(offer.term);
  out.set_sha256(offer.sha256);
}

}  // namespace

struct Links::Link {
  // The peer's, once the handshake has shown it.
  using KeyDigest = std::atomic<std::shared_ptr<const std::string>>;

  bool is_revoked_at(const net::IdentityFolder& folder) const {
    const std::shared_ptr<const std::string> digest = key->load();
    return digest && folder.is_revoked(*digest);
  }

  int64_t lease = 0;
  std::shared_ptr<KeyDigest> key;
  std::unique_ptr<net::Channel> channel;
};

class Links::Call {
 public:
  Call(Links& links, const Member& peer, const std::stop_token& stop)
      : links_(links), peer_(peer), link_(links.link_to(peer)), stop_(stop), on_stop_(stop, [this] {
          call_->cancel();
        }) {
    const std::lock_guard lock(links_.mutex_);
    links_.calls_.push_back(this);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    const std::lock_guard lock(links_.mutex_);
    links_.calls_.remove(this);
  }

  auto perform(wire::PeerTask peer_task) {
    peer_task.set_run(links_.run_);
    return call_->perform(peer_task);
  }

  // Writes the packed tensors into the file.
  StoredTensors fetch(wire::WantedState wanted, const Descriptor& file, std::optional<uint64_t> checksum) {
    wanted.set_run(links_.run_);
    const auto reader = call_->fetch(wanted);
    wire::Download download;
    if (!read(*reader, download)) throw Refusal(Code::DATA_LOSS, "it sent nothing");
    StoredTensors stored{file.get(), net::from_wire(download.tensors())};
    const int64_t bytes = packed_size(stored.tensors);
    require_memory(static_cast<double>(bytes), "the model", "free some memory at this peer");
    const uint64_t found = net::receive_chunks(
        file.get(), 0, bytes, [&] { return read(*reader, download) ? &download.chunk() : nullptr; });
    if (checksum && found != checksum)
      throw Refusal(Code::DATA_LOSS, "the model does not match its checksum");
    return stored;
  }

  // False at the end of a call that went well.
  template <class Message>
  bool read(grpc::ClientReaderInterface<Message>& reader, Message& message) {
    const bool has_more = reader.Read(&message);
    if (!has_more) check(reader.Finish());
    const std::lock_guard lock(links_.mutex_);
    since_heard_.restart();
    links_.faults_.erase(peer_.lease);
    return has_more;
  }

  void cut_if_silent_under_lock() {
    if (since_heard_.seconds() > links_.silence_seconds_ || stop_signal() != 0) call_->cancel();
  }

 private:
  void check(const grpc::Status& status) {
    try {
      link_->channel->check(status);
    } catch (const Refusal& refusal) {
      // With this code the peer is there, and only lacks what was asked for.
      if (stop_.stop_requested() || refusal.code() == Code::ABORTED) throw;
      const std::lock_guard lock(links_.mutex_);
      const std::string fault =
          since_heard_.seconds() > links_.silence_seconds_
              ? fmt::format("{} was silent for {}", peer_.address, format_duration(links_.silence_seconds_))
              : refusal.what();
      links_.faults_[peer_.lease] = fault;
      // A new connection dials at once, and with the certificate as it is now.
      if (links_.links_[peer_.name] == link_) links_.links_[peer_.name].reset();
      throw Refusal(refusal.code(), fault, refusal.hint());
    }
  }

  Links& links_;
  const Member& peer_;
  const std::shared_ptr<Link> link_;
  const std::shared_ptr<net::OutgoingCall> call_ = link_->channel->new_call();
  const std::stop_token stop_;
  const std::stop_callback<std::function<void()>> on_stop_;
  Stopwatch since_heard_;
};

Links::Links(net::Network& network, net::IdentityFolder identity, std::string run, double silence_seconds)
    : network_(network),
      identity_(std::move(identity)),
      run_(std::move(run)),
      silence_seconds_(silence_seconds),
      watcher_([this](const std::stop_token& stop) {
        while (rest(stop, 0.2)) cut_silent_calls();
      }) {}

Links::~Links() = default;

void Links::cut_silent_calls() {
  const std::lock_guard lock(mutex_);
  for (Call* call : calls_) call->cut_if_silent_under_lock();
}

std::shared_ptr<Links::Link> Links::link_to(const Member& peer) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Link>& link = links_[peer.name];
  // A connection outlasts a revocation, which only a new handshake meets.
  if (link && link->lease == peer.lease && !link->is_revoked_at(identity_)) return link;
  const net::Identity own = identity_.load();
  const net::Address address = net::parse_address(peer.address, "a peer's address in etcd");
  const auto shown = std::make_shared<Link::KeyDigest>();
  const auto is_revoked = [folder = identity_, shown](const std::string& key) {
    shown->store(std::make_shared<const std::string>(key));
    return folder.is_revoked(key);
  };
  link.reset(new Link{
      peer.lease, shown,
      network_.dial(address, own, net::peer_chain_check(own.authority, peer.name, address, is_revoked))});
  return link;
}

void Links::forget_faults() {
  const std::lock_guard lock(mutex_);
  faults_.clear();
}

std::string Links::fault_of(const Member& peer) const {
  const std::lock_guard lock(mutex_);
  return faults_.contains(peer.lease) ? faults_.at(peer.lease) : "";
}

std::optional<net::Answer> Links::perform(const Member& peer, const net::PendingTask& pending, int site,
                                          const std::stop_token& stop) {
  wire::PeerTask peer_task;
  *peer_task.mutable_task() = net::to_wire(pending.task_for(site));
  Call call(*this, peer, stop);
  const auto reader = call.perform(peer_task);
  wire::Reply reply;
  while (!reply.has_result()) {
    if (!call.read(*reader, reply)) throw Refusal(Code::DATA_LOSS, "it gave no answer");
  }
  if (reply.result().has_failed()) return std::nullopt;
  net::Answer answer = net::from_wire(reply.result());
  if (!(reply.weight() >= kLeastWeight && reply.weight() <= kMostWeight)) {
    throw Refusal(Code::INVALID_ARGUMENT, "its weight is out of range");
  }
  answer.report.weight = reply.weight();
  answer.has_finished = reply.has_finished();
  pending.check(answer);
  const std::shared_ptr<const net::Spool::Slot> slot = pending.spool().take_slot();
  net::receive_chunks(slot->descriptor, slot->offset, packed_size(answer.stored.tensors),
                      [&] { return call.read(*reader, reply) ? &reply.chunk() : nullptr; });
  answer.stored = {slot->descriptor, packed(answer.stored.tensors, slot->offset),
                   answer.stored.is_difference};
  answer.holder = slot;
  return answer;
}

void Links::have_stored(const Member& peer, const Offer& offer, const std::stop_token& stop) {
  wire::PeerTask peer_task;
  put_offer(offer, *peer_task.mutable_store());
  Call call(*this, peer, stop);
  const auto reader = call.perform(peer_task);
  for (wire::Reply reply; call.read(*reader, reply);) {
  }
}

Replica::Download Links::state_from(const Member& peer, const Offer& offer, const std::stop_token& stop) {
  return [=, this](int64_t log_start, const Descriptor& file) {
    wire::WantedState wanted;
    put_offer(offer, *wanted.mutable_state());
    wanted.set_log_start(log_start);
    const StoredTensors parts = Call(*this, peer, stop).fetch(wanted, file, std::nullopt);
    if (parts.tensors.size() != 2) throw Refusal(Code::INVALID_ARGUMENT, "it sent no checkpoint and log");
    std::string lines(parts.tensors[1].byte_count(), '\0');
    read_part(parts, parts.tensors[1], 0, std::as_writable_bytes(std::span(lines)));
    if (ftruncate(file.get(), parts.tensors[0].byte_count()) != 0) throw system_failure("store a checkpoint");
    return lines;
  };
}

StoredTensors Links::fetch_model(const Member& peer, uint64_t checksum, const Descriptor& file) {
  wire::WantedState wanted;
  wanted.set_model_checksum(checksum);
  return Call(*this, peer, {}).fetch(wanted, file, checksum);
}

}  // namespace covey::swarm
