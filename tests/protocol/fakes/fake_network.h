// Calls between fake processes, in memory. Each message is a step of the schedule.
//
// As over TCP, a call's messages keep their order, and a cut only holds them up. A step that fails breaks its
// call at both ends, and one that hangs silences its whole connection. There is no TLS and no flow control: a
// caller just shows its certificate.
#pragma once

#include <map>

#include "net/network.h"
#include "protocol/fakes/schedule.h"

namespace covey::testing {

class FakeNetwork final : public net::Network {
 public:
  // Machine N is the host `hosts[N]`, with one listener at a time. The schedule must outlive the network.
  FakeNetwork(Schedule& schedule, const std::vector<std::string>& hosts);
  ~FakeNetwork() override;

  std::unique_ptr<net::Channel> dial(const net::Address& address, const net::Identity& own,
                                     const net::ChainCheck& check_chain) override;
  std::unique_ptr<net::Listener> listen(const net::Address& address, const net::Services& services,
                                        std::function<net::Identity()> identity,
                                        net::Capacity capacity) override;

  struct Host;

 private:
  Schedule& schedule_;
  std::map<std::string, std::unique_ptr<Host>> hosts_;
};

}  // namespace covey::testing
