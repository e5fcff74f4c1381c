#include "net/server/service.h"

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

std::string described(const std::vector<DeviceUsage>& devices) {
  std::vector<std::string> names;
  for (const DeviceUsage& device : devices) {
    if (device.kind == "cuda") names.push_back(device.name);
  }
  return names.empty() ? "no GPU" : first_few(names);
}

}  // namespace

Service::Service(const Authority& authority, SiteSessions& sessions, RunRecord& record, Plan plan,
                 StoredTensors graph, std::function<Overview()> overview)
    : authority_(authority),
      sessions_(sessions),
      record_(record),
      plan_(std::move(plan)),
      graph_(std::move(graph)),
      overview_(std::move(overview)),
      authenticator_(authority.certificate(),
                     [&authority](const std::string& key) { return authority.is_revoked(key); }) {}

grpc::Status Service::enrol(Call& call, const wire::Enrolment& enrolment, wire::Issued& issued) {
  return authenticator_.attend(call, [&] {
    require_protocol(call);
    const std::optional<Request> request =
        Request::from_pem(std::string_view(enrolment.request()).substr(0, 1 << 14));
    if (!request) throw Refusal(Code::INVALID_ARGUMENT, "the signing request is damaged, or its key is weak");
    try {
      const Certificate certificate = authority_.redeem(enrolment.secret(), request->key);
      issued.set_certificate(certificate.pem());
      log::note(fmt::format("enrolled the site {}, from {}", in_quotes(certificate.name()), call.host()));
    } catch (const Error& error) {
      if (error.exit_status() != kExitBadInput) throw;
      throw Refusal(Code::UNAUTHENTICATED, error.what(), error.hint());
    }
  });
}

grpc::Status Service::renew(Call& call, wire::Issued& issued) {
  return authenticator_.attend(call, [&] {
    const Caller caller = authenticator_.identify(call);
    try {
      const Certificate renewed = authority_.renew(caller.certificate);
      issued.set_certificate(renewed.pem());
      log::note(fmt::format("renewed the certificate of {} until {}", in_quotes(caller.name),
                            format_time(renewed.expires())));
    } catch (const Error& error) {
      if (error.exit_status() != kExitBadInput) throw;
      throw Refusal(Code::PERMISSION_DENIED, error.what(), error.hint());
    }
  });
}

grpc::Status Service::status(Call& call, wire::Overview& overview) {
  return authenticator_.attend(call, [&] {
    authenticator_.identify(call);
    overview = to_wire(overview_());
  });
}

Task Service::task_for(int site, const PendingTask& pending) const {
  Task task = pending.task_for(site);
  const std::array<uint64_t, 4> parts{plan_.digest, static_cast<uint64_t>(task.kind),
                                      static_cast<uint64_t>(task.round), task.model_checksum};
  task.id = checksum_of(sessions_.name(site), checksum_of(parts));
  return task;
}

void Service::give_orders(const Call& call, const Caller& caller, SiteSessions::Session& session,
                          Call::Writer<wire::Order>& orders) {
  using Kind = SiteSessions::News::Kind;
  Plan plan = plan_;
  plan.membership.index = sessions_.index_of(caller.name);
  wire::Order order;
  *order.mutable_plan() = to_wire(plan);
  order.set_time(now());
  for (bool has_order = true; !call.is_cancelled() && (!has_order || orders.Write(order));) {
    const SiteSessions::News news = sessions_.next_news(session);
    authenticator_.recheck(caller);
    order.Clear();
    if (news.kind == Kind::Task) {
      *order.mutable_task() = to_wire(task_for(plan.membership.index, *news.pending));
      order.mutable_task()->set_last_drop(news.last_drop);
    }
    if (news.kind == Kind::NoTask) order.mutable_no_task();
    has_order = news.kind != Kind::Nothing;
  }
  throw Refusal(Code::UNAVAILABLE, "its connection closed");
}

grpc::Status Service::join(Call& call, const wire::Hello& hello, Call::Writer<wire::Order>& orders) {
  return authenticator_.attend(call, [&] {
    const Caller caller = authenticator_.identify(call);
    if (is_finished_ && hello.finished_run() == plan_.run) {
      throw Refusal(Code::UNAVAILABLE, "the job has finished");
    }
    const int site = sessions_.index_of(caller.name);
    const std::shared_ptr<SiteSessions::Session> session =
        sessions_.open(site, hello.instance(), call.host());
    try {
      give_orders(call, caller, *session, orders);
    } catch (const std::exception& error) {
      if (sessions_.close(*session) && !is_finished_) {
        log::note(fmt::format("lost the site {}: {}", in_quotes(caller.name), error.what()));
      }
      throw;
    }
  });
}

void Service::take_heartbeat(int site, const wire::Heartbeat& heartbeat) {
  sessions_.hear(site, heartbeat.instance());
  const std::string name = in_quotes(sessions_.name(site));
  // Every member can read the summary. The difference goes back to the site alone.
  const auto refused = [&](const std::string& summary, const std::string& difference,
                           const std::string& hint) {
    sessions_.note_problem(site, "refused: " + summary);
    return Refusal(Code::FAILED_PRECONDITION,
                   fmt::format("the site {} does not fit the job: {}", name, summary),
                   difference.empty() ? hint : difference + "; " + hint);
  };
  if (!heartbeat.misfit().empty()) throw refused(foreign_text(heartbeat.misfit()), "", "");
  if (!heartbeat.has_ready() || heartbeat.ready().digest() != plan_.digest) return;
  const SiteFacts facts = from_wire(heartbeat.ready());
  try {
    record_.require_same_terms(facts.terms);
  } catch (const Misfit& difference) {
    throw refused(difference.summary(), difference.what(), difference.hint());
  }
  log::note(fmt::format("the site {} is ready, with {}", name, described(facts.devices)));
  sessions_.admit(site, heartbeat.instance(), facts);
}

grpc::Status Service::beat(Call& call, Call::Reader<wire::Heartbeat>& reader) {
  return authenticator_.attend(call, [&] {
    const int site = sessions_.index_of(authenticator_.identify(call).name);
    wire::Heartbeat heartbeat;
    if (!reader.Read(&heartbeat)) {
      throw Refusal(Code::INVALID_ARGUMENT, "a heartbeat is cut short, oversized or malformed");
    }
    take_heartbeat(site, heartbeat);
  });
}

std::shared_ptr<PendingTask> Service::pending_task_of(int site, uint64_t task_id,
                                                      const std::string& what) const {
  std::shared_ptr<PendingTask> current = sessions_.pending();
  if (current && task_for(site, *current).id == task_id && sessions_.has_task(site, *current)) return current;
  const std::string name = in_quotes(sessions_.name(site));
  for (int other = 0; current && other < sessions_.count(); ++other) {
    if (other == site || task_for(other, *current).id != task_id) continue;
    throw Refusal(Code::PERMISSION_DENIED, fmt::format("the site {} {} another site's task", name, what));
  }
  throw Refusal(Code::ABORTED,
                fmt::format("the site {} {} a task that is closed, or answered already", name, what));
}

grpc::Status Service::fetch(Call& call, const wire::Wanted& wanted, Call::Writer<wire::Download>& writer) {
  return authenticator_.attend(call, [&] {
    const int site = sessions_.index_of(authenticator_.identify(call).name);
    sessions_.hear(site, wanted.instance());
    const std::shared_ptr<PendingTask> pending =
        wanted.has_graph() ? nullptr : pending_task_of(site, wanted.task(), "asked for");
    const std::shared_ptr<void> transfer = sessions_.begin_transfer(site, [&call] { call.cancel(); });
    StoredTensors stored = pending ? pending->model() : graph_;
    if (pending && wanted.holds_frozen()) stored.tensors = without(stored.tensors, pending->task().frozen);
    wire::Download download;
    to_wire(stored.tensors, *download.mutable_tensors());
    writer.Write(download);
    send_chunks(stored, pending ? pending->task().chunk_bytes : 4 * kSmallestChunk, [&](wire::Chunk& chunk) {
      // The model changes once its round has closed.
      if (pending) pending_task_of(site, wanted.task(), "was still fetching");
      sessions_.hear(site, wanted.instance());
      bytes_sent_ += std::ssize(chunk.data());
      return write_chunk<wire::Download>(writer, chunk);
    });
  });
}

void Service::take_answer(Call& call, int site, Call::Reader<wire::Upload>& reader) {
  wire::Upload upload;
  if (!reader.Read(&upload) || !upload.has_result()) {
    throw Refusal(Code::INVALID_ARGUMENT, "its first message is cut short, oversized or malformed");
  }
  const uint64_t task_id = upload.result().task();
  const uint64_t instance = upload.result().instance();
  sessions_.hear(site, instance);
  const std::shared_ptr<void> transfer = sessions_.begin_transfer(site, [&call] { call.cancel(); });
  const std::shared_ptr<PendingTask> pending = pending_task_of(site, task_id, "answered");
  const Task& task = pending->task();
  if (upload.result().round() != task.round) {
    throw Refusal(Code::INVALID_ARGUMENT, "it names another round than its task's");
  }
  if (upload.result().has_failed()) return sessions_.note_failure(site, *pending);
  Answer answer = from_wire(upload.result());
  pending->check(answer);
  const std::shared_ptr<const Spool::Slot> slot = pending->spool().take_slot();
  try {
    receive_chunks(slot->descriptor, slot->offset, packed_size(answer.stored.tensors),
                   [&]() -> const wire::Chunk* {
                     if (!reader.Read(&upload)) return nullptr;
                     pending_task_of(site, task_id, "was still answering");
                     sessions_.hear(site, instance);
                     bytes_received_ += std::ssize(upload.chunk().data());
                     return &upload.chunk();
                   });
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    // One site's offer of weights may be beyond the disk, but an update is no larger than the model.
    if (task.kind == Task::Kind::Train) pending->abandon(error);
    throw;
  }
  answer.stored = {slot->descriptor, packed(answer.stored.tensors, slot->offset),
                   answer.stored.is_difference};
  answer.holder = slot;
  if (!sessions_.deliver(site, *pending, std::move(answer))) pending_task_of(site, task_id, "answered");
}

grpc::Status Service::submit(Call& call, Call::Reader<wire::Upload>& reader) {
  return authenticator_.attend(call, [&] {
    const int site = sessions_.index_of(authenticator_.identify(call).name);
    try {
      take_answer(call, site, reader);
    } catch (const Refusal& refusal) {
      if (refusal.code() != Code::INVALID_ARGUMENT && refusal.code() != Code::DATA_LOSS) throw;
      throw Refusal(refusal.code(),
                    fmt::format("the answer of the site {} is not taken: {}", in_quotes(sessions_.name(site)),
                                refusal.what()),
                    refusal.hint());
    }
  });
}

}  // namespace covey::net
