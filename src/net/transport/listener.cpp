#include "net/transport/listener.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/text.h"
#include "net/transport/socket.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

constexpr int kIdleMilliseconds = 120000;

// Near its limit gRPC frees each connection's spare buffer, which is most of what a crowd costs.
constexpr size_t kMostBufferedForCrowd = 80 << 20;
// Past the limit, it closes connections.
constexpr size_t kBufferedForCaller = 80 << 10;
constexpr int kLeastRoomyWindow = 1 << 20;

}  // namespace

// The C++ API can take a new certificate only from files, and only every so many seconds.
class SecureListener::Credentials final : public grpc::ServerCredentials {
 public:
  explicit Credentials(std::function<Identity()> identity) : identity_(std::move(identity)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

 private:
  static grpc_ssl_certificate_config_reload_status fetch(void* self,
                                                         grpc_ssl_server_certificate_config** config) {
    auto& credentials = *static_cast<Credentials*>(self);
    const std::lock_guard lock(credentials.mutex_);
    try {
      const Identity identity = credentials.identity_();
      const std::string chain = identity.chain_pem();
      if (std::exchange(credentials.chain_, chain) == chain) {
        return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
      }
      const std::string key = identity.key.private_pem();
      const grpc_ssl_pem_key_cert_pair pair{key.c_str(), chain.c_str()};
      *config = grpc_ssl_server_certificate_config_create(identity.authority.pem().c_str(), &pair, 1);
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
    } catch (const std::exception& error) {
      log::warning(fmt::format("cannot renew the certificate: {}", error.what()));
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_FAIL;
    }
  }

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY, fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  std::function<Identity()> identity_;
  std::mutex mutex_;
  std::string chain_;
};

SecureListener::SecureListener(const Address& address, const std::vector<grpc::Service*>& services,
                               std::function<Identity()> identity, Capacity capacity) {
  prepare_grpc();
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // gRPC does not say why it cannot bind.
  listen_at(address, "--listen");
  credentials_ = std::make_shared<Credentials>(std::move(identity));
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.text(), credentials_, &port_);
  for (grpc::Service* service : services) builder.RegisterService(service);
  builder.SetMaxReceiveMessageSize(kLargestMessage);
  const bool is_crowd = capacity.window_bytes < kLeastRoomyWindow;
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      is_crowd ? std::max(kMostBufferedForCrowd, capacity.callers * kBufferedForCaller)
               : kMostBufferedBytes));
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  }
  // With fewer, a thread is made and ended for each call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {GRPC_ARG_ALLOW_REUSEPORT, 0},
           {GRPC_ARG_ENABLE_CHANNELZ, 0},
           {GRPC_ARG_MAX_CONCURRENT_STREAMS, 16},
           // Without it, a connection carries about one chunk for each round trip.
           {GRPC_ARG_HTTP2_BDP_PROBE, is_crowd ? 0 : 1},
           {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, capacity.window_bytes},
           {GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMilliseconds},
           {GRPC_ARG_KEEPALIVE_TIME_MS, kIdleMilliseconds},
           {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kIdleMilliseconds}}) {
    builder.AddChannelArgument(name, value);
  }
  server_ = builder.BuildAndStart();
  if (!server_ || port_ == 0) {
    throw bad_input("--listen: cannot listen at " + address.text(), "choose another address or port");
  }
}

SecureListener::~SecureListener() {
  // Long enough for the last replies to leave.
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
}

}  // namespace covey::net
