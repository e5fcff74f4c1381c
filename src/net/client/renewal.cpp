#include "net/client/renewal.h"

#include "base/log.h"
#include "net/client/connection.h"

namespace covey::net {

void Renewal::set_server_time(int64_t time) {
  const std::lock_guard lock(mutex_);
  told_time_ = time;
  since_told_.restart();
}

int64_t Renewal::server_time() const {
  const std::lock_guard lock(mutex_);
  return told_time_ == 0 ? now() : told_time_ + static_cast<int64_t>(since_told_.seconds());
}

bool Renewal::renew_if_due(const IdentityFolder& folder, Connection& connection) {
  const Identity& identity = connection.identity();
  const Certificate& certificate = identity.certificate;
  const auto warn_once = [&](const std::string& warning) {
    if (std::exchange(last_warning_, warning) != warning) log::warning(warning);
  };
  try {
    if (folder.load().chain_pem() != identity.chain_pem()) return true;
    if (!certificate.is_half_spent(server_time())) return false;
    if (certificate.is_final()) {
      warn_once(
          fmt::format("this site's certificate ends at {}; to take part for longer, ask for a new token",
                      format_time(certificate.expires())));
      return false;
    }
    // So that nothing, such as a folder that cannot be written, makes a storm of requests.
    const double pause =
        std::min(static_cast<double>(certificate.expires() - certificate.issued()) / 8, 3600.0);
    if (since_asked_ && since_asked_->seconds() < pause) return false;
    since_asked_ = Stopwatch();
    const Certificate renewed = connection.renew();
    folder.store_certificate(renewed, identity.authority);
    log::note("renewed the certificate until " + format_time(renewed.expires()));
    return true;
  } catch (const std::exception& error) {
    warn_once(fmt::format("cannot renew the certificate, which expires at {}: {}",
                          format_time(certificate.expires()), error.what()));
    return false;
  }
}

}  // namespace covey::net
