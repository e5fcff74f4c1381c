#include "swarm/etcd.h"

#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "etcd.grpc.pb.h"
#include "net/transport/transport.h"
#include "net/transport/wire.h"

namespace covey::swarm {
namespace {

namespace pb = etcdserverpb;

using Channel = std::shared_ptr<grpc::Channel>;

constexpr int kEtcdPort = 2379;
constexpr int kByRevision = 2;
constexpr const char* kDownHint = "check that a majority of etcd's members run, and that --etcd names them";

struct Endpoint {
  std::string url;
  net::Address address;
  bool has_tls = false;
  Channel channel = {};
};

Endpoint parse_endpoint(const std::string& url) {
  const size_t mark = url.find("://");
  const std::string scheme = mark == std::string::npos ? "" : lower_case(url.substr(0, mark));
  if (scheme != "http" && scheme != "https") {
    throw bad_input("--etcd: expected a URL with https:// or http://, found " + in_quotes(url),
                    "write, for example, https://north.example:2379,https://south.example:2379");
  }
  std::string place = url.substr(mark + 3);
  if (place.ends_with('/')) place.pop_back();
  if (place.ends_with(']') || place.find(':') == std::string::npos) place += fmt::format(":{}", kEtcdPort);
  return {url, net::parse_address(place, "--etcd"), scheme == "https"};
}

template <class Message>
void name_keys(const std::string& key, Message& message) {
  message.set_key(key);
  if (key.ends_with('/')) message.set_end(key.substr(0, key.size() - 1) + static_cast<char>('/' + 1));
}

Etcd::Value as_value(const pb::Value& value) {
  return {value.key(), value.value(), value.revision(), value.lease()};
}

// A member that is cut off from the others then fails at once, and does not wait for them.
void require_etcd_leader(grpc::ClientContext& call) {
  call.AddMetadata("hasleader", "true");
}

// An alarm holds for the whole cluster until someone disarms it, so no other endpoint is worth a try.
void throw_if_alarm(const grpc::Status& status) {
  if (status.error_message().ends_with("database space exceeded")) {
    throw EtcdDown(kExitFailed, "etcd is full (alarm NOSPACE) and takes no writes",
                   "run etcdctl's compact, defrag and alarm disarm, as docs/swarm.md shows");
  }
  if (status.error_message().ends_with("corrupt cluster")) {
    throw EtcdDown(kExitFailed, "a member of etcd is corrupt (alarm CORRUPT)",
                   "replace the member that `etcdctl alarm list` names, then run `etcdctl alarm disarm`");
  }
}

std::string fault_of(const grpc::Status& status, const Endpoint& endpoint) {
  const std::string message = status.error_message();
  const std::string cause = status.error_code() == net::Code::DEADLINE_EXCEEDED ? "no answer in time"
                            : message.starts_with("etcdserver: ")               ? message
                                                                                : net::last_cause(message);
  return fmt::format("{} ({})", endpoint.url, net::foreign_text(cause, 200));
}

class EtcdClient final : public Etcd {
 public:
  explicit EtcdClient(const EtcdAccess& access) : access_(access) {
    for (const std::string& url : split(access.urls, ',')) endpoints_.push_back(parse_endpoint(trimmed(url)));
  }

  Values get(const std::string& key) override;
  bool transact(const Transaction& transaction) override;
  void watch(const std::string& key, int64_t revision, const std::stop_token& stop,
             const std::function<void(const Values&)>& take) override;
  int64_t grant_lease(double seconds) override;
  void revoke_lease(int64_t lease) override;
  bool renew_lease(int64_t lease) override;
  void check_endpoints() override;

 private:
  using Try = std::function<grpc::Status(const Channel&, grpc::ClientContext&)>;

  Channel channel_under_lock(Endpoint& endpoint) const {
    if (endpoint.channel) return endpoint.channel;
    net::prepare_grpc();
    if (!endpoint.has_tls) {
      return endpoint.channel = net::open_channel(endpoint.address, {}, grpc::InsecureChannelCredentials());
    }
    const EtcdAccess::Tls tls = access_.tls();
    return endpoint.channel =
               net::open_channel(endpoint.address, net::proxy_for(endpoint.address, own_environment()),
                                 grpc::SslCredentials({tls.roots, tls.key, tls.chain}));
  }

  // Returns what went wrong, if anything did.
  std::string try_at(size_t index, const Try& attempt) {
    std::unique_lock lock(mutex_);
    const Channel channel = channel_under_lock(endpoints_[index]);
    lock.unlock();
    grpc::ClientContext call;
    require_etcd_leader(call);
    call.set_deadline(std::chrono::system_clock::now() +
                      std::chrono::milliseconds(std::llround(1000 * access_.call_seconds)));
    const grpc::Status status = attempt(channel, call);
    // Only a lease is ever not found.
    if (status.ok() || status.error_code() == net::Code::NOT_FOUND) return "";
    throw_if_alarm(status);
    lock.lock();
    // A new channel dials at once, where the old one would back off.
    if (endpoints_[index].channel == channel) endpoints_[index].channel.reset();
    if (current_ == index) {
      current_ = (index + 1) % endpoints_.size();
      if (watching_ != nullptr) watching_->TryCancel();
    }
    return fault_of(status, endpoints_[index]);
  }

  EtcdDown down(std::vector<std::string> faults) const {
    std::ranges::sort(faults);
    const bool has_tls = std::ranges::any_of(endpoints_, &Endpoint::has_tls);
    return {
        kExitFailed, "cannot use etcd at " + join(faults),
        kDownHint +
            std::string(
                has_tls ? "; for TLS, see --etcd-ca and --etcd-cert, and for an etcd with none, write http://"
                        : "")};
  }

  void call_any(const Try& attempt) {
    std::vector<std::string> faults;
    for (const size_t first = current_; faults.size() < endpoints_.size();) {
      const std::string fault = try_at((first + faults.size()) % endpoints_.size(), attempt);
      if (fault.empty()) return;
      faults.push_back(fault);
    }
    throw down(faults);
  }

  const EtcdAccess access_;
  std::vector<Endpoint> endpoints_;
  std::mutex mutex_;
  std::atomic<size_t> current_ = 0;
  grpc::ClientContext* watching_ = nullptr;
};

Etcd::Values EtcdClient::get(const std::string& key) {
  pb::Keys keys;
  name_keys(key, keys);
  pb::Found found;
  call_any(
      [&](const Channel& channel, auto& call) { return pb::KV::Stub(channel).Range(&call, keys, &found); });
  Values result{found.header().revision(), {}};
  for (const pb::Value& value : found.values()) result.values.push_back(as_value(value));
  return result;
}

bool EtcdClient::transact(const Transaction& transaction) {
  pb::Transaction request;
  for (const auto& [key, revision] : transaction.revisions) {
    pb::Condition& condition = *request.add_conditions();
    name_keys(key, condition);
    condition.set_target(kByRevision);
    condition.set_revision(revision);
  }
  for (const Value& change : transaction.changes) {
    pb::Operation& operation = *request.add_operations();
    if (change.is_removed) {
      name_keys(change.key, *operation.mutable_remove());
      continue;
    }
    operation.mutable_put()->set_key(change.key);
    operation.mutable_put()->set_value(change.value);
    operation.mutable_put()->set_lease(change.lease);
  }
  pb::Verdict verdict;
  call_any([&](const Channel& channel, auto& call) {
    return pb::KV::Stub(channel).Txn(&call, request, &verdict);
  });
  return verdict.succeeded();
}

void EtcdClient::watch(const std::string& key, int64_t revision, const std::stop_token& stop,
                       const std::function<void(const Values&)>& take) {
  grpc::ClientContext call;
  require_etcd_leader(call);
  std::unique_lock lock(mutex_);
  pb::Watch::Stub stub(channel_under_lock(endpoints_[current_]));
  watching_ = &call;
  lock.unlock();
  const std::shared_ptr<void> forget(nullptr, [&](void* /*nothing*/) {
    const std::lock_guard held(mutex_);
    watching_ = nullptr;
  });
  const std::stop_callback cancel(stop, [&] { call.TryCancel(); });
  const auto stream = stub.Watch(&call);
  pb::WatchRequest request;
  name_keys(key, *request.mutable_start());
  request.mutable_start()->set_revision(revision + 1);
  stream->Write(request);
  for (pb::Changes changes; stream->Read(&changes) && !changes.is_cancelled();) {
    Values values;
    for (const pb::Changes::Event& event : changes.events()) {
      values.values.emplace_back(as_value(event.value())).is_removed = event.is_removal();
      values.revision = event.value().revision();
    }
    if (!values.values.empty()) take(values);
  }
  call.TryCancel();
}

int64_t EtcdClient::grant_lease(double seconds) {
  pb::LeaseWanted wanted;
  wanted.set_seconds(std::llround(std::ceil(seconds)));
  pb::LeaseState state;
  call_any([&](const Channel& channel, auto& call) {
    return pb::Lease::Stub(channel).LeaseGrant(&call, wanted, &state);
  });
  return state.id();
}

void EtcdClient::revoke_lease(int64_t lease) {
  pb::LeaseName name;
  name.set_id(lease);
  pb::LeaseState state;
  call_any([&](const Channel& channel, auto& call) {
    return pb::Lease::Stub(channel).LeaseRevoke(&call, name, &state);
  });
}

bool EtcdClient::renew_lease(int64_t lease) {
  pb::LeaseName name;
  name.set_id(lease);
  pb::LeaseState state;
  call_any([&](const Channel& channel, grpc::ClientContext& call) {
    pb::Lease::Stub stub(channel);
    const auto stream = stub.LeaseKeepAlive(&call);
    stream->WriteLast(name, {});
    const bool is_answered = stream->Read(&state);
    const grpc::Status status = stream->Finish();
    return is_answered ? grpc::Status::OK : status.ok() ? grpc::Status::CANCELLED : status;
  });
  return state.seconds() > 0;
}

void EtcdClient::check_endpoints() {
  pb::Keys keys;
  keys.set_key("/covey");
  std::vector<std::string> faults;
  std::map<uint64_t, std::string> clusters;
  for (size_t index = 0; index < endpoints_.size(); ++index) {
    pb::Found found;
    const std::string fault = try_at(index, [&](const Channel& channel, auto& call) {
      return pb::KV::Stub(channel).Range(&call, keys, &found);
    });
    if (fault.empty()) {
      clusters.emplace(found.header().cluster(), endpoints_[index].url);
    } else {
      faults.push_back(fault);
    }
  }
  if (clusters.empty()) throw down(faults);
  if (clusters.size() > 1) {
    throw bad_input(fmt::format("--etcd: {} and {} are in different clusters", clusters.begin()->second,
                                clusters.rbegin()->second),
                    "start every member of etcd with the same --initial-cluster");
  }
  if (!faults.empty()) log::warning(fmt::format("{}; going on with the rest", down(faults).what()));
}

}  // namespace

std::unique_ptr<Etcd> etcd_client(const EtcdAccess& access) {
  return std::make_unique<EtcdClient>(access);
}

}  // namespace covey::swarm
