// gRPC over TLS. TLS proves that each side holds its certificate's key. Whether that certificate is to be
// trusted is judged here rather than in the handshake, so that a refusal can say why.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <mutex>

#include "net/network.h"
#include "net/refusal.h"
#include "net/transport/proxy.h"

namespace covey::net {

// gRPC checks a message's size only once it holds all of it. Beyond this, it cancels calls instead.
constexpr size_t kMostBufferedBytes = 256 << 20;

// The metadata in which a caller says what it speaks.
constexpr const char* kProtocolKey = "covey-protocol";

// Before any other use of gRPC. Later calls do nothing.
void prepare_grpc();

// Accepts only the server of the authority with this fingerprint, under the name that was dialled.
ChainCheck server_chain_check(const std::string& authority_fingerprint, const Address& server);

// Accepts only the member with this name, wherever it is.
ChainCheck peer_chain_check(const Certificate& authority, const std::string& name, const Address& address,
                            std::function<bool(const std::string& key_digest)> is_revoked);

// What an authority has issued. Throws a Refusal unless it signed it, for this name and key.
Certificate checked_certificate(const std::string& pem, const std::string& name, const Key& key,
                                const Certificate& authority);

// Every connection that Covey makes is made here.
std::shared_ptr<grpc::Channel> open_channel(const Address& address, const std::optional<Proxy>& proxy,
                                            const std::shared_ptr<grpc::ChannelCredentials>& credentials);

// Why a connection failed, out of gRPC's words.
std::string last_cause(const std::string& message);

// One connection, made on first use, through a proxy if one is set.
class SecureChannel {
 public:
  // `own` is null only to enrol.
  SecureChannel(const Address& address, const Identity* own, ChainCheck check_chain);

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Throws a Refusal unless the call went well.
  void check(const grpc::Status& status) const;

 private:
  struct Verdict {
    std::mutex mutex;
    std::optional<Refusal> refusal;
  };
  class Verifier;

  Address address_;
  bool has_proxy_ = false;
  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();
  std::shared_ptr<grpc::Channel> channel_;
};

// With the protocol's version, and a time limit unless `seconds` is 0.
std::shared_ptr<grpc::ClientContext> new_call(double seconds = 0);

// What a failed call to that address means to the caller, and the other way round.
Refusal as_refusal(const grpc::Status& status, const Address& address, bool has_proxy);
grpc::Status as_status(const Refusal& refusal);

}  // namespace covey::net
