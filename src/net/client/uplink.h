// A site's connection to its server. Threads of its own keep it up, whatever the site is doing: they
// reconnect, send heartbeats and renew the certificate.
#pragma once

#include <condition_variable>
#include <thread>

#include "base/clock.h"
#include "base/descriptor.h"
#include "net/client/renewal.h"
#include "net/network.h"
#include "net/terms.h"

namespace covey::wire {
class Order;
class Wanted;
}  // namespace covey::wire

namespace covey::net {

class Connection;
class Refusal;

class Uplink {
 public:
  // With `stays`, a job that does not list the site, or refuses its data, is waited out.
  Uplink(IdentityFolder folder, Address server, bool stays, Network& network = grpc_network());
  Uplink(const Uplink&) = delete;
  Uplink& operator=(const Uplink&) = delete;
  ~Uplink();

  struct Orders {
    std::optional<Plan> plan;
    std::optional<Task> task;
    int64_t serial = 0;    // grows with each order
    int64_t sessions = 0;  // and this with each plan
  };

  // Waits a moment at most for orders after `serial`. Throws if the site has been refused for good.
  Orders wait(int64_t serial);

  bool stays() const { return stays_; }

  void declare_ready(const Plan& plan, const SiteFacts& facts);
  void declare_delay(const std::string& reason);
  void declare_misfit(const std::string& summary, bool has_left = false);

  // These throw a Refusal if the transfer fails. The first two write into `file`, and given the same task and
  // file again, go on from where they were cut, as `submit` does.
  StoredTensors fetch_model(const Task& task, const Descriptor& file);
  StoredTensors fetch_changing(const Task& task, const Descriptor& file);  // which no checksum covers
  StoredTensors fetch_graph(const Descriptor& file);
  void submit(const Task& task, const Answer& answer);
  void report_failure(const Task& task);

  // Until the result is dropped, this thread's work is interrupted once the task has been withdrawn for this
  // long.
  std::shared_ptr<void> watch_over(const Task& task, double patience_seconds);

  // Leaves the job, and waits for another.
  void leave(const Plan& finished);

 private:
  StoredTensors fetch(wire::Wanted wanted, std::optional<uint64_t> checksum, const Descriptor& file);
  void keep_joined();
  void take_order(const wire::Order& order);
  bool is_fatal(const Refusal& refusal) const;
  void keep_beating();
  void beat(Connection& connection);
  void keep_watch();
  void drop(Connection& connection);
  std::shared_ptr<Connection> connection() const;

  // False once the uplink is closing.
  bool pause(double seconds, const std::function<bool()>& is_over = {});

  Network& network_;
  const IdentityFolder folder_;
  const Address server_;
  const bool stays_;
  const uint64_t instance_;
  Renewal renewal_;

  // Of the thread that transfers.
  std::string download_;
  int64_t downloaded_ = 0;
  std::pair<uint64_t, int64_t> resumed_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Connection> connection_;
  bool is_joined_ = false;
  bool has_ever_joined_ = false;
  bool is_dropping_ = false;  // on purpose
  bool has_final_model_ = false;
  Orders orders_;
  std::optional<Error> fatal_;
  std::string finished_run_;
  std::optional<std::pair<uint64_t, SiteFacts>> readiness_;
  std::string delay_;  // why it is not ready
  bool owes_readiness_ = false;
  bool owes_heartbeat_ = false;
  std::optional<uint64_t> wanted_task_;
  std::optional<uint64_t> running_task_;
  std::stop_source interruption_;
  double patience_seconds_ = 0;
  Stopwatch since_wanted_;
  bool is_closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace covey::net
