// Who a caller is, and the log of those that are turned away. Safe in any thread.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "base/clock.h"
#include "net/terms.h"
#include "net/transport/calls.h"

namespace covey::net {

struct Caller {
  Certificate certificate;
  std::string name;
  std::string key_digest;
  int64_t expires = 0;

  bool is_operator = false;  // or has the server's own key
};

// A site sees only its own line of the sites.
Overview as_seen_by(const Caller& caller, Overview overview);

// Throws a Refusal that says which side to upgrade.
void require_protocol(const IncomingCall& call);

class Authenticator {
 public:
  Authenticator(Certificate authority, std::function<bool(const std::string& key_digest)> is_revoked,
                std::function<bool(const Certificate&)> is_servers_own = {})
      : authority_(std::move(authority)),
        is_revoked_(std::move(is_revoked)),
        is_servers_own_(std::move(is_servers_own)) {}

  // Throws a Refusal unless the caller speaks the protocol, and has a certificate that is good now.
  // An operator may only look.
  Caller identify(const IncomingCall& call, bool only_looks = false);

  // For a call that lasts.
  void recheck(const Caller& caller) const;

  // Runs a call's handler, and turns what it throws into the call's status and a line of the log.
  grpc::Status attend(const IncomingCall& call, const std::function<void()>& handler);

  int64_t refusals() const { return refusals_; }

 private:
  void log_refusal(const std::string& line);

  Certificate authority_;
  std::function<bool(const std::string&)> is_revoked_;
  std::function<bool(const Certificate&)> is_servers_own_;
  std::mutex mutex_;
  std::map<std::string, Caller> known_;  // by PEM, since checking a signature costs more than a small call
  std::set<std::string> logged_;
  Stopwatch since_log_cleared_;
  std::atomic<int64_t> refusals_ = 0;
};

}  // namespace covey::net
