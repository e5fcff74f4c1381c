// A server's answers to its sites' calls.
#pragma once

#include "covey.grpc.pb.h"
#include "net/authority.h"
#include "net/gate.h"
#include "net/roster.h"
#include "net/run_record.h"

namespace covey::net {

class Service final : public wire::Federation::Service {
 public:
  using Call = grpc::ServerContext;
  using Outcome = grpc::Status;

  // `plan` is each site's but for its index, and `graph` may be empty. The references must outlive the
  // service.
  Service(const Authority& authority, Roster& roster, RunRecord& record, Plan plan, StoredTensors graph,
          std::function<Overview()> overview);

  Outcome Enrol(Call* call, const wire::Enrolment* enrolment, wire::Issued* issued) override;
  Outcome Renew(Call* call, const wire::Empty* nothing, wire::Issued* issued) override;
  Outcome Status(Call* call, const wire::Empty* nothing, wire::Overview* overview) override;
  Outcome Join(Call* call, const wire::Hello* hello, grpc::ServerWriter<wire::Order>* orders) override;
  Outcome Beat(Call* call, grpc::ServerReader<wire::Heartbeat>* reader, wire::Empty* nothing) override;
  Outcome Fetch(Call* call, const wire::Wanted* wanted, grpc::ServerWriter<wire::Download>* writer) override;
  Outcome Submit(Call* call, grpc::ServerReader<wire::Upload>* reader, wire::Empty* nothing) override;

  void note_finished() { is_finished_ = true; }

  int64_t refusals() const { return gate_.refusals(); }
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t bytes_received() const { return bytes_received_; }

 private:
  Task task_for(int site, const Errand& errand) const;
  std::shared_ptr<Errand> errand_with(int site, uint64_t task_id, const std::string& what) const;
  void give_orders(const Call& call, const Caller& caller, Roster::Session& session,
                   grpc::ServerWriter<wire::Order>& orders);
  void take_heartbeat(int site, const wire::Heartbeat& heartbeat);
  void take_answer(Call& call, int site, grpc::ServerReader<wire::Upload>& reader);

  const Authority& authority_;
  Roster& roster_;
  RunRecord& record_;
  const Plan plan_;
  const StoredTensors graph_;
  const std::function<Overview()> overview_;
  Gate gate_;
  std::atomic<bool> is_finished_ = false;
  std::atomic<int64_t> bytes_sent_ = 0;
  std::atomic<int64_t> bytes_received_ = 0;
};

}  // namespace covey::net
