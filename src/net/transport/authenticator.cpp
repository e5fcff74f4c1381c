#include "net/transport/authenticator.h"

#include "base/log.h"
#include "base/text.h"
#include "net/transport/transport.h"

namespace covey::net {
namespace {

constexpr size_t kMostKnownCallers = 16384;

// So that no one can fill the disk through the log.
constexpr size_t kMostLinesAMinute = 100;

constexpr const char* kNewTokenHint = "ask for a token from `covey ca invite`, and join again with --join";

}  // namespace

void require_protocol(const IncomingCall& call) {
  const int64_t theirs = call.protocol();
  if (theirs == kProtocol) return;
  throw Refusal(Code::FAILED_PRECONDITION,
                fmt::format("the site speaks protocol {}, and the server speaks {}", theirs, kProtocol),
                theirs > kProtocol ? "upgrade Covey on the server" : "upgrade Covey at the site");
}

Overview as_seen_by(const Caller& caller, Overview overview) {
  if (!caller.is_operator)
    std::erase_if(overview.sites, [&](const SiteOverview& site) { return site.name != caller.name; });
  return overview;
}

Caller Authenticator::identify(const IncomingCall& call, bool only_looks) {
  require_protocol(call);
  const std::string pem = call.certificate_pem();
  std::optional<Caller> caller;
  if (const std::lock_guard lock(mutex_); known_.contains(pem)) caller = known_.at(pem);
  if (!caller) {
    const std::vector<Certificate> shown = Certificate::all_in(pem);
    if (shown.empty()) throw Refusal(Code::UNAUTHENTICATED, "the caller has no certificate", kNewTokenHint);
    const Certificate& certificate = shown.front();
    std::string fault = certificate.fault_under(authority_);
    const bool is_operator = certificate.is_of(Holder::Operator) ||
                             (fault.empty() && is_servers_own_ && is_servers_own_(certificate));
    if (fault.empty() && !certificate.is_of(Holder::Site) && !is_operator) fault = "is not a site's";
    if (!fault.empty()) {
      throw Refusal(Code::UNAUTHENTICATED,
                    fmt::format("the certificate of {} {}", in_quotes(certificate.name()), fault),
                    kNewTokenHint);
    }
    caller = {certificate, certificate.name(), certificate.key().public_digest(), certificate.expires(),
              is_operator};
    const std::lock_guard lock(mutex_);
    if (known_.size() == kMostKnownCallers) known_.clear();
    known_.emplace(pem, *caller);
  }
  recheck(*caller);
  if (only_looks || !caller->is_operator) return *caller;
  throw Refusal(
      Code::UNAUTHENTICATED,
      fmt::format("the certificate of {} is an operator's, and not a site's", in_quotes(caller->name)),
      kNewTokenHint);
}

void Authenticator::recheck(const Caller& caller) const {
  const bool has_expired = now() > caller.expires;
  if (!has_expired && !is_revoked_(caller.key_digest)) return;
  throw Refusal(Code::UNAUTHENTICATED,
                fmt::format("the certificate of {} {}", in_quotes(caller.name),
                            has_expired ? "expired at " + format_time(caller.expires) : "was revoked"),
                has_expired
                    ? kNewTokenHint
                    : "to take part again, ask for a new token or certificate, for an empty identity folder");
}

grpc::Status Authenticator::attend(const IncomingCall& call, const std::function<void()>& handler) {
  try {
    handler();
    return grpc::Status::OK;
  } catch (const Refusal& refusal) {
    // gRPC itself cancels a call whose message is oversized, so that is no reason for silence.
    const bool is_unsound = refusal.code() == Code::INVALID_ARGUMENT || refusal.code() == Code::DATA_LOSS;
    if (refusal.code() != Code::UNAVAILABLE && (is_unsound || !call.is_cancelled())) {
      ++refusals_;
      log_refusal(fmt::format("refused a call from {}: {}", call.host(), refusal.what()));
    }
    return as_status(refusal);
  } catch (const std::exception& error) {
    // Its words may name this machine's files.
    log_refusal(fmt::format("could not serve a call from {}: {}", call.host(), error.what()));
    return as_status(Refusal(Code::INTERNAL, "the server could not serve the call", "its log says why"));
  }
}

void Authenticator::log_refusal(const std::string& line) {
  const std::lock_guard lock(mutex_);
  if (since_log_cleared_.seconds() > 60) {
    logged_.clear();
    since_log_cleared_.restart();
  }
  if (logged_.size() == kMostLinesAMinute || !logged_.insert(line).second) return;
  log::warning(line +
               (logged_.size() == kMostLinesAMinute ? " (any more this minute are only counted)" : ""));
}

}  // namespace covey::net
