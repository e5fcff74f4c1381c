#include "net/client/uplink.h"

#include "base/checksum.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "net/client/connection.h"
#include "net/pki/digest.h"
#include "net/transport/back_off.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

// Before the server has said how often to expect word.
constexpr double kJoiningSeconds = 30;
constexpr double kWatchSeconds = 0.2;

// Each attempt at a masked sum has a task of its own, and the same work serves them all.
uint64_t work_of(const Task& task) {
  if (task.masking.empty() || !task.has_model()) return task.id;
  return checksum_of(
      std::array{static_cast<uint64_t>(task.kind), static_cast<uint64_t>(task.round), task.model_checksum});
}

}  // namespace

Uplink::Uplink(IdentityFolder folder, Address server, bool stays, Network& network)
    : network_(network),
      folder_(std::move(folder)),
      server_(std::move(server)),
      stays_(stays),
      instance_(random_id()) {
  threads_.emplace_back([this] { keep_joined(); });
  threads_.emplace_back([this] { keep_beating(); });
  threads_.emplace_back([this] { keep_watch(); });
}

Uplink::~Uplink() {
  const std::lock_guard lock(mutex_);
  is_closing_ = true;
  if (connection_) connection_->cut();
  changed_.notify_all();
}

bool Uplink::pause(double seconds, const std::function<bool()>& is_over) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                    [&] { return is_closing_ || (is_over && is_over()); });
  return !is_closing_;
}

void Uplink::take_order(const wire::Order& order) {
  const std::lock_guard lock(mutex_);
  if (order.has_plan()) {
    Plan plan = from_wire(order.plan());
    renewal_.set_server_time(std::clamp<int64_t>(order.time(), 0, INT64_MAX / 4));
    plan.membership.name = connection_->identity().name();
    if (orders_.plan && orders_.plan->digest != plan.digest) wanted_task_.reset();
    if (!std::exchange(is_dropping_, false)) {
      log::note(fmt::format("connected to {} as {}", server_.text(), in_quotes(plan.membership.name)));
    }
    orders_ = {std::move(plan), std::nullopt, orders_.serial + 1, orders_.sessions + 1};
    is_joined_ = has_ever_joined_ = owes_readiness_ = owes_heartbeat_ = true;
  } else if (order.has_task() || order.has_no_task()) {
    orders_.task = order.has_task() ? std::optional(from_wire(order.task())) : std::nullopt;
    if (orders_.task && !orders_.task->last_drop.empty()) log::warning(orders_.task->last_drop);
    wanted_task_ = orders_.task ? std::optional(work_of(*orders_.task)) : std::nullopt;
    ++orders_.serial;
  } else {
    owes_heartbeat_ = true;
  }
  changed_.notify_all();
}

bool Uplink::is_fatal(const Refusal& refusal) const {
  if (refusal.is_passing() || (stays_ && refusal.code() == Code::NOT_FOUND)) return false;
  // A site that has run for weeks must outlast a hotel's login page.
  return !has_ever_joined_ || dynamic_cast<const Distrust*>(&refusal) == nullptr;
}

void Uplink::keep_joined() {
  BackOff back_off;
  for (double seconds = 0; pause(seconds); seconds = back_off.next_seconds()) {
    try {
      // Read each time, as the certificate may have been replaced.
      const auto fresh = std::make_shared<Connection>(network_, folder_.load(), server_);
      wire::Hello hello;
      hello.set_instance(instance_);
      if (const std::lock_guard lock(mutex_); !is_closing_) {
        connection_ = fresh;
        hello.set_finished_run(finished_run_);
      } else {
        return;
      }
      fresh->join(hello, [&](const wire::Order& order) { take_order(order); });
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      if (connection_) connection_->cut();
      const bool was_joined = std::exchange(is_joined_, false);
      orders_.task.reset();
      ++orders_.serial;
      changed_.notify_all();
      const auto* refusal = dynamic_cast<const Refusal*>(&error);
      if (!fatal_ && (refusal == nullptr || is_fatal(*refusal))) {
        const Error cause = as_error(error);
        fatal_ = Error(has_ever_joined_ ? kExitFailed : cause.exit_status(), cause.what(), cause.hint());
      }
      if (fatal_ || is_closing_ || stop_signal() != 0) return;
      if (was_joined) back_off = BackOff();
      if (was_joined && is_dropping_) continue;
      is_dropping_ = false;
      const bool is_between_jobs =
          orders_.plan ? orders_.plan->sharing.is_only_statistics : !finished_run_.empty();
      const bool awaits_next_job = is_between_jobs && refusal->code() == Code::UNAVAILABLE;
      if (!awaits_next_job && !has_final_model_) {
        back_off.complain(was_joined ? failure("lost the connection to " + server_.text(), "")
                                     : as_error(error));
      }
    }
  }
}

void Uplink::drop(Connection& connection) {
  const std::lock_guard lock(mutex_);
  is_dropping_ = true;
  connection.cut();
}

void Uplink::beat(Connection& connection) {
  wire::Heartbeat heartbeat;
  heartbeat.set_instance(instance_);
  if (const std::lock_guard lock(mutex_);
      owes_readiness_ && readiness_ && orders_.plan && readiness_->first == orders_.plan->digest) {
    *heartbeat.mutable_ready() = to_wire(readiness_->second);
    heartbeat.mutable_ready()->set_digest(readiness_->first);
    owes_readiness_ = false;
  } else {
    heartbeat.set_delay(delay_);
  }
  connection.beat(heartbeat);
}

void Uplink::keep_beating() {
  double interval = kJoiningSeconds;
  while (pause(interval, [&] { return owes_heartbeat_; })) {
    std::shared_ptr<Connection> current;
    {
      const std::lock_guard lock(mutex_);
      owes_heartbeat_ = false;
      if (!is_joined_ || !orders_.plan) continue;
      current = connection_;
      const Certificate& certificate = current->identity().certificate;
      interval = std::clamp(static_cast<double>(certificate.expires() - certificate.issued()) / 8, 0.01,
                            orders_.plan->heartbeat_seconds);
    }
    try {
      beat(*current);
      // A connection keeps the certificate that it began with.
      if (renewal_.renew_if_due(folder_, *current)) drop(*current);
    } catch (const Refusal& refusal) {
      const std::lock_guard lock(mutex_);
      if (refusal.code() == Code::FAILED_PRECONDITION && stays_) {
        log::warning(fmt::format("{}; waiting for another job ({})", refusal.what(), refusal.hint()));
        readiness_.reset();
        continue;
      }
      // Any other refusal meets the next Join too.
      if (refusal.code() == Code::FAILED_PRECONDITION && !fatal_) fatal_ = refusal;
      current->cut();
    }
  }
}

void Uplink::keep_watch() {
  while (pause(kWatchSeconds)) {
    const std::lock_guard lock(mutex_);
    const double limit =
        is_joined_ && orders_.plan ? kSilentHeartbeats * orders_.plan->heartbeat_seconds : kJoiningSeconds;
    if (connection_ && (stop_signal() != 0 || connection_->seconds_of_silence() > limit)) connection_->cut();
    if (!running_task_ || running_task_ == wanted_task_) since_wanted_.restart();
    if (running_task_ && (fatal_ || since_wanted_.seconds() > patience_seconds_))
      interruption_.request_stop();
  }
}

Uplink::Orders Uplink::wait(int64_t serial) {
  pause(kWatchSeconds, [&] { return fatal_ || orders_.serial != serial; });
  throw_if_stopped();
  const std::lock_guard lock(mutex_);
  if (fatal_) throw Error(*fatal_);
  return orders_;
}

std::shared_ptr<Connection> Uplink::connection() const {
  const std::lock_guard lock(mutex_);
  if (!is_joined_) throw Refusal(Code::UNAVAILABLE, "the site is not connected");
  return connection_;
}

void Uplink::declare_ready(const Plan& plan, const SiteFacts& facts) {
  const std::lock_guard lock(mutex_);
  readiness_ = {plan.digest, facts};
  delay_.clear();
  owes_readiness_ = owes_heartbeat_ = true;
  changed_.notify_all();
}

void Uplink::declare_delay(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  delay_ = reason;
  owes_heartbeat_ = true;
  changed_.notify_all();
}

void Uplink::declare_misfit(const std::string& summary, bool has_left) {
  {
    const std::lock_guard lock(mutex_);
    delay_.clear();
    readiness_.reset();
  }
  wire::Heartbeat heartbeat;
  heartbeat.set_instance(instance_);
  heartbeat.set_misfit(foreign_text(summary));
  heartbeat.set_has_left(has_left);
  try {
    connection()->beat(heartbeat);
  } catch (const Refusal&) {
    // That is the answer which it expects.
  }
}

StoredTensors Uplink::fetch(wire::Wanted wanted, std::optional<uint64_t> checksum, const Descriptor& file) {
  wanted.set_instance(instance_);
  if (std::exchange(download_, wanted.SerializeAsString()) != download_) downloaded_ = 0;
  return connection()->fetch(std::move(wanted), checksum, file, downloaded_);
}

StoredTensors Uplink::fetch_model(const Task& task, const Descriptor& file) {
  wire::Wanted wanted;
  wanted.set_task(task.id);
  return fetch(wanted, task.model_checksum, file);
}

StoredTensors Uplink::fetch_changing(const Task& task, const Descriptor& file) {
  wire::Wanted wanted;
  wanted.set_task(task.id);
  wanted.set_holds_frozen(true);
  return fetch(wanted, std::nullopt, file);
}

StoredTensors Uplink::fetch_graph(const Descriptor& file) {
  wire::Wanted wanted;
  wanted.mutable_graph();
  // Each try has a new file.
  downloaded_ = 0;
  return fetch(wanted, std::nullopt, file);
}

void Uplink::submit(const Task& task, const Answer& answer) {
  // The server may end as soon as it has this.
  if (const std::lock_guard lock(mutex_); task.kind == Task::Kind::Finish) has_final_model_ = true;
  wire::Result result = to_wire(answer);
  result.set_instance(instance_);
  result.set_task(task.id);
  result.set_round(task.round);
  result.set_upload(answer.upload);
  // Once only, in case the server no longer has them.
  if (const std::pair cut(task.upload, task.uploaded);
      answer.upload == task.upload && std::exchange(resumed_, cut) != cut)
    result.set_skipped(task.uploaded);
  connection()->submit(std::move(result), answer.report.fault.empty() ? answer.stored : StoredTensors(),
                       task.chunk_bytes);
}

void Uplink::report_failure(const Task& task) {
  wire::Result result;
  result.set_instance(instance_);
  result.set_task(task.id);
  result.set_round(task.round);
  result.set_has_failed(true);
  try {
    connection()->submit(std::move(result), {}, task.chunk_bytes);
  } catch (const Refusal&) {
    // The server then waits for this site as for any that is late.
  }
}

std::shared_ptr<void> Uplink::watch_over(const Task& task, double patience_seconds) {
  const std::lock_guard lock(mutex_);
  running_task_ = work_of(task);
  patience_seconds_ = patience_seconds;
  since_wanted_.restart();
  interruption_ = {};
  const auto interruptible = std::make_shared<Interruptible>(interruption_.get_token());
  return {nullptr, [this, interruptible](void* /*nothing*/) {
            const std::lock_guard held(mutex_);
            running_task_.reset();
          }};
}

void Uplink::leave(const Plan& finished) {
  const std::lock_guard lock(mutex_);
  finished_run_ = finished.run;
  has_final_model_ = false;
  readiness_.reset();
  orders_ = {std::nullopt, std::nullopt, orders_.serial + 1, orders_.sessions};
  is_dropping_ = true;
  connection_->cut();
}

}  // namespace covey::net
