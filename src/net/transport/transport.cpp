#include "net/transport/transport.h"

#include <google/protobuf/stubs/logging.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/resource_quota.h>

#include "base/text.h"
#include "net/transport/calls.h"
#include "net/transport/wire.h"

namespace covey::net {

void prepare_grpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // gRPC's own resolver would miss names that only the system knows, such as jetson.local.
    setenv("GRPC_DNS_RESOLVER", "native", 0);
    if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args* /*line*/) {});
    google::protobuf::SetLogHandler(nullptr);
    // Never undone: starting again at each reconnection costs more than it frees.
    grpc_init();
  });
}

// gRPC's words for a failed connection end with the system's.
std::string last_cause(const std::string& message) {
  if (message.find("DNS resolution failed") != std::string::npos) return "its name is not known";
  if (const size_t start = message.find("HTTP proxy returned"); start != std::string::npos) {
    return message.substr(start, message.find_first_of("{\"", start) - start);
  }
  if (lower_case(message).find("handshake") != std::string::npos) return "the TLS handshake failed";
  const std::string head = message.substr(0, message.find('{'));
  const size_t colon = head.rfind(": ");
  return lower_case(trimmed(colon == std::string::npos ? head : head.substr(colon + 2)));
}

ChainCheck server_chain_check(const std::string& authority_fingerprint, const Address& server) {
  return [=](const std::vector<Certificate>& chain) -> std::optional<Refusal> {
    const auto refused = [&](const std::string& fault, const std::string& hint) {
      return Refusal(Code::UNAUTHENTICATED,
                     fmt::format("refused the server at {}: its certificate {}", server.text(), fault), hint);
    };
    const char* not_ours =
        "check the address: that is another federation's server, or something that intercepts TLS";
    if (chain.size() < 2 || chain[1].fingerprint() != authority_fingerprint) {
      return refused("was not signed by this federation's authority", not_ours);
    }
    if (const std::string fault = chain[0].fault_under(chain[1]); !fault.empty()) {
      const bool is_by_time = chain[0].is_signed_by(chain[1]);
      return Refusal(is_by_time ? Code::UNAVAILABLE : Code::UNAUTHENTICATED, refused(fault, "").what(),
                     is_by_time ? "check both machines' clocks" : not_ours);
    }
    if (!chain[0].is_of(Holder::Server)) {
      return refused("is that of the site " + in_quotes(chain[0].name()), "check the address");
    }
    if (chain[0].has_host(server.host)) return std::nullopt;
    return refused(fmt::format("is for {}, and not for {}", first_few(chain[0].hosts()), server.host),
                   "dial one of those, or start the server with --host " + server.host);
  };
}

ChainCheck peer_chain_check(const Certificate& authority, const std::string& name, const Address& address,
                            std::function<bool(const std::string& key_digest)> is_revoked) {
  return [=, is_revoked =
                 std::move(is_revoked)](const std::vector<Certificate>& chain) -> std::optional<Refusal> {
    std::string fault = chain.empty() ? "is missing" : chain[0].fault_under(authority);
    if (fault.empty() && (!chain[0].is_of(Holder::Site) || chain[0].name() != name)) {
      fault = "is that of " + in_quotes(chain[0].name());
    }
    if (fault.empty() && is_revoked(chain[0].key().public_digest())) fault = "was revoked";
    if (fault.empty()) return std::nullopt;
    return Refusal(Code::UNAUTHENTICATED,
                   fmt::format("refused the peer at {}: its certificate {}", address.text(), fault),
                   fmt::format("check the identity of {}, and its --advertise", in_quotes(name)));
  };
}

Certificate checked_certificate(const std::string& pem, const std::string& name, const Key& key,
                                const Certificate& authority) {
  const std::vector<Certificate> found = Certificate::all_in(pem);
  // Its dates are for the server to judge, whose clock may not be this one's.
  if (found.empty() || found[0].name() != name || !found[0].is_signed_by(authority) ||
      found[0].key().public_digest() != key.public_digest()) {
    throw Refusal(Code::INVALID_ARGUMENT, "the server issued a certificate that is not this site's",
                  "check the server's address");
  }
  return found[0];
}

class SecureChannel::Verifier final : public grpc::experimental::ExternalCertificateVerifier {
 public:
  using Check = grpc::experimental::TlsCustomVerificationCheckRequest;

  Verifier(ChainCheck check_chain, std::shared_ptr<Verdict> verdict)
      : check_chain_(std::move(check_chain)), verdict_(std::move(verdict)) {}

  bool Verify(Check* check, std::function<void(grpc::Status)> /*later*/, grpc::Status* status) override {
    const grpc::string_ref pem = check->peer_cert_full_chain();
    const std::lock_guard lock(verdict_->mutex);
    try {
      verdict_->refusal = check_chain_(Certificate::all_in({pem.data(), pem.size()}));
    } catch (const std::exception& error) {
      verdict_->refusal = Refusal(Code::UNAVAILABLE, error.what());
    }
    *status = verdict_->refusal ? as_status(*verdict_->refusal) : grpc::Status::OK;
    return true;
  }

  void Cancel(Check* /*check*/) override {}

 private:
  ChainCheck check_chain_;
  std::shared_ptr<Verdict> verdict_;
};

std::shared_ptr<grpc::Channel> open_channel(const Address& address, const std::optional<Proxy>& proxy,
                                            const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
  arguments.SetResourceQuota(grpc::ResourceQuota().Resize(kMostBufferedBytes));
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A compressed message would be unpacked before its size is checked.
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  // gRPC dials directly when it cannot parse a proxy's URL, or by its own looser reading of no_proxy. So it
  // is given no URL, but the tunnel to ask for.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (proxy) {
    arguments.SetString("grpc.http_connect_server", address.text());
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address.text());
    if (!proxy->authorization.empty()) {
      arguments.SetString("grpc.http_connect_headers", "Proxy-Authorization:" + proxy->authorization);
    }
  }
  return grpc::CreateCustomChannel("dns:///" + (proxy ? proxy->address : address).text(), credentials,
                                   arguments);
}

SecureChannel::SecureChannel(const Address& address, const Identity* own, ChainCheck check_chain)
    : address_(address) {
  namespace tls = grpc::experimental;
  prepare_grpc();
  // gRPC wants roots even where it is told not to use them, and would load the system's.
  static const std::string unused_root = [] {
    const Key key = Key::generate();
    return Certificate::issue({Holder::Authority, "unused", key}, 1, nullptr, key).pem();
  }();
  std::vector<tls::IdentityKeyCertPair> pairs;
  if (own != nullptr) pairs.push_back({own->key.private_pem(), own->chain_pem()});
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(unused_root, pairs));
  options.watch_root_certs();
  if (own != nullptr) options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      tls::ExternalCertificateVerifier::Create<Verifier>(std::move(check_chain), verdict_));

  const std::optional<Proxy> proxy = proxy_for(address, own_environment());
  has_proxy_ = proxy.has_value();
  channel_ = open_channel(address, proxy, tls::TlsCredentials(options));
}

void SecureChannel::check(const grpc::Status& status) const {
  if (status.ok()) return;
  if (const std::lock_guard lock(verdict_->mutex); verdict_->refusal) throw Distrust(*verdict_->refusal);
  throw as_refusal(status, address_, has_proxy_);
}

Refusal as_refusal(const grpc::Status& status, const Address& address, bool has_proxy) {
  const std::string message = status.error_message();
  // Only Covey's own messages have a second line.
  if (const size_t end = message.find('\n'); end != std::string::npos) {
    return Refusal(status.error_code(), foreign_text(message.substr(0, end)),
                   foreign_text(message.substr(end + 1)));
  }
  if (status.error_code() == Code::UNIMPLEMENTED) {
    return Refusal(Code::UNIMPLEMENTED,
                   fmt::format("the server at {} does not know this call", address.text()),
                   "upgrade the server");
  }
  // gRPC gives the same code to a call that it drops for want of buffers or threads, which is worth another
  // try.
  if (status.error_code() == Code::RESOURCE_EXHAUSTED &&
      message.find("larger than max") != std::string::npos) {
    return Refusal(Code::INVALID_ARGUMENT, "a message is too large: " + foreign_text(message),
                   "use a model with fewer tensors");
  }
  const std::string cause = last_cause(message);
  return Refusal(
      Code::UNAVAILABLE,
      fmt::format("cannot reach {}{}: {}", address.text(), has_proxy ? " through https_proxy" : "",
                  foreign_text(cause, 200)),
      cause.find("response code 407") != std::string::npos
          ? "the proxy wants a user and a password: write http://USER:PASSWORD@HOST:PORT, and check both"
          : "check that it is running, and that no firewall is in the way");
}

std::shared_ptr<grpc::ClientContext> new_call(double seconds) {
  auto call = std::make_shared<grpc::ClientContext>();
  call->AddMetadata(kProtocolKey, std::to_string(kProtocol));
  if (seconds > 0) {
    call->set_deadline(std::chrono::system_clock::now() +
                       std::chrono::milliseconds(std::llround(1000 * seconds)));
  }
  return call;
}

grpc::Status as_status(const Refusal& refusal) {
  // gRPC drops a longer one.
  return {refusal.code(), foreign_text(refusal.what()) + "\n" + foreign_text(refusal.hint(), 500)};
}

}  // namespace covey::net
