// A server's answers to its sites' calls.
#pragma once

#include "net/pki/authority.h"
#include "net/server/run_record.h"
#include "net/server/site_sessions.h"
#include "net/transport/authenticator.h"

namespace covey::net {

class Service final : public FederationService {
 public:
  using Call = IncomingCall;

  // `plan` is each site's but for its index, and `graph` may be empty. The references must outlive the
  // service.
  Service(const Authority& authority, SiteSessions& sessions, RunRecord& record, Plan plan,
          StoredTensors graph, std::function<Overview()> overview);

  grpc::Status enrol(Call& call, const wire::Enrolment& enrolment, wire::Issued& issued) override;
  grpc::Status renew(Call& call, wire::Issued& issued) override;
  grpc::Status status(Call& call, wire::Overview& overview) override;
  grpc::Status join(Call& call, const wire::Hello& hello, Call::Writer<wire::Order>& orders) override;
  grpc::Status beat(Call& call, Call::Reader<wire::Heartbeat>& reader) override;
  grpc::Status fetch(Call& call, const wire::Wanted& wanted, Call::Writer<wire::Download>& writer) override;
  grpc::Status submit(Call& call, Call::Reader<wire::Upload>& reader) override;

  void note_finished() { is_finished_ = true; }

  int64_t refusals() const { return authenticator_.refusals(); }
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t bytes_received() const { return bytes_received_; }

 private:
  Task task_for(int site, const PendingTask& pending) const;
  std::shared_ptr<PendingTask> pending_task_of(int site, uint64_t task_id, const std::string& what) const;
  void give_orders(const Call& call, const Caller& caller, SiteSessions::Session& session,
                   Call::Writer<wire::Order>& orders);
  void take_heartbeat(int site, const wire::Heartbeat& heartbeat);
  void take_answer(Call& call, int site, Call::Reader<wire::Upload>& reader);

  const Authority& authority_;
  SiteSessions& sessions_;
  RunRecord& record_;
  const Plan plan_;
  const StoredTensors graph_;
  const std::function<Overview()> overview_;
  Authenticator authenticator_;
  std::atomic<bool> is_finished_ = false;
  std::atomic<int64_t> bytes_sent_ = 0;
  std::atomic<int64_t> bytes_received_ = 0;
};

}  // namespace covey::net
