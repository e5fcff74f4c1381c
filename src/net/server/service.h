// A server's answers to its sites' calls.
#pragma once

#include "covey.grpc.pb.h"
#include "net/pki/authority.h"
#include "net/server/run_record.h"
#include "net/server/site_sessions.h"
#include "net/transport/authenticator.h"

namespace covey::net {

class Service final : public wire::Federation::Service {
 public:
  using Call = grpc::ServerContext;
  using Outcome = grpc::Status;

  // `plan` is each site's but for its index, and `graph` may be empty. The references must outlive the
  // service.
  Service(const Authority& authority, SiteSessions& sessions, RunRecord& record, Plan plan,
          StoredTensors graph, std::function<Overview()> overview);

  Outcome Enrol(Call* call, const wire::Enrolment* enrolment, wire::Issued* issued) override;
  Outcome Renew(Call* call, const wire::Empty* nothing, wire::Issued* issued) override;
  Outcome Status(Call* call, const wire::Empty* nothing, wire::Overview* overview) override;
  Outcome Join(Call* call, const wire::Hello* hello, grpc::ServerWriter<wire::Order>* orders) override;
  Outcome Beat(Call* call, grpc::ServerReader<wire::Heartbeat>* reader, wire::Empty* nothing) override;
  Outcome Fetch(Call* call, const wire::Wanted* wanted, grpc::ServerWriter<wire::Download>* writer) override;
  Outcome Submit(Call* call, grpc::ServerReader<wire::Upload>* reader, wire::Empty* nothing) override;

  void note_finished() { is_finished_ = true; }

  int64_t refusals() const { return authenticator_.refusals(); }
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t bytes_received() const { return bytes_received_; }

 private:
  Task task_for(int site, const PendingTask& pending) const;
  std::shared_ptr<PendingTask> pending_task_of(int site, uint64_t task_id, const std::string& what) const;
  void give_orders(const Call& call, const Caller& caller, SiteSessions::Session& session,
                   grpc::ServerWriter<wire::Order>& orders);
  void take_heartbeat(int site, const wire::Heartbeat& heartbeat);
  void take_answer(Call& call, int site, grpc::ServerReader<wire::Upload>& reader);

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
