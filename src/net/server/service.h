// A server's answers to its sites' calls.
#pragma once

#include "net/pki/authority.h"
#include "net/server/order_dispatcher.h"
#include "net/server/run_record.h"

namespace covey::net {

class Service final : public FederationService {
 public:
  using Call = IncomingCall;
  using Overseer = std::function<Overview(const Caller&, bool with_statistics)>;

  // `plan` is each site's but for its index, and `graph` may be empty. The references must outlive the
  // service.
  Service(const Authority& authority, SiteSessions& sessions, RunRecord& record, Plan plan,
          StoredTensors graph, Overseer overview);

  grpc::Status enrol(Call& call, const wire::Enrolment& enrolment, wire::Issued& issued) override;
  grpc::Status renew(Call& call, wire::Issued& issued) override;
  grpc::Status status(Call& call, const wire::Enquiry& enquiry, wire::Overview& overview) override;
  void join(const std::shared_ptr<OrderStream>& orders, const wire::Hello& hello) override;
  grpc::Status beat(Call& call, Call::Reader<wire::Heartbeat>& reader) override;
  grpc::Status fetch(Call& call, const wire::Wanted& wanted, Call::Writer<wire::Download>& writer) override;
  grpc::Status submit(Call& call, Call::Reader<wire::Upload>& reader) override;

  void note_finished() { dispatcher_.note_finished(); }

  int64_t refusals() const { return authenticator_.refusals(); }
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t bytes_received() const { return bytes_received_; }

 private:
  uint64_t id_for(int site, const Task& task) const;
  std::shared_ptr<PendingTask> pending_task_of(int site, uint64_t task_id, const std::string& what) const;
  void take_heartbeat(int site, const wire::Heartbeat& heartbeat);
  void receive_tensors(int site, PendingTask& pending, Call::Reader<wire::Upload>& reader,
                       const wire::Result& result, Answer& answer);
  void take_answer(Call& call, int site, Call::Reader<wire::Upload>& reader);

  const Authority& authority_;
  SiteSessions& sessions_;
  RunRecord& record_;
  AuditLog& audit_;
  const Plan plan_;
  const StoredTensors graph_;
  const Overseer overview_;
  Authenticator authenticator_;
  OrderDispatcher dispatcher_;
  std::atomic<int64_t> bytes_sent_ = 0;
  std::atomic<int64_t> bytes_received_ = 0;
};

}  // namespace covey::net
