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
                 StoredTensors graph, Overseer overview)
    : authority_(authority),
      sessions_(sessions),
      record_(record),
      audit_(authority.audit()),
      plan_(std::move(plan)),
      graph_(std::move(graph)),
      overview_(std::move(overview)),
      authenticator_(
          authority.certificate(), [&authority](const std::string& key) { return authority.is_revoked(key); },
          [&authority](const Certificate& shown) {
            const std::optional<Identity> own = authority.delegated_identity();
            return own && own->certificate.fingerprint() == shown.fingerprint();
          }),
      dispatcher_(sessions_, authenticator_, plan_,
                  [this](int site, const Task& task) { return id_for(site, task); }) {}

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

grpc::Status Service::status(Call& call, const wire::Enquiry& enquiry, wire::Overview& overview) {
  return authenticator_.attend(call, [&] {
    const Caller caller = authenticator_.identify(call, true);
    overview = to_wire(as_seen_by(caller, overview_(caller, enquiry.wants_statistics())));
  });
}

uint64_t Service::id_for(int site, const Task& task) const {
  const std::array<uint64_t, 5> parts{plan_.digest, static_cast<uint64_t>(task.kind),
                                      static_cast<uint64_t>(task.round), task.model_checksum, task.serial};
  return checksum_of(sessions_.name(site), checksum_of(parts));
}

void Service::join(const std::shared_ptr<OrderStream>& orders, const wire::Hello& hello) {
  const grpc::Status status = authenticator_.attend(*orders, [&] {
    const Caller caller = authenticator_.identify(*orders);
    if (dispatcher_.is_finished() && hello.finished_run() == plan_.run)
      throw Refusal(Code::UNAVAILABLE, "the job has finished");
    authority_.note_seen(caller.certificate);
    dispatcher_.join(orders, caller, hello.instance());
  });
  if (!status.ok()) orders->end(status);
}

void Service::take_heartbeat(int site, const wire::Heartbeat& heartbeat) {
  sessions_.hear(site, heartbeat.instance());
  const std::string name = in_quotes(sessions_.name(site));
  // Every member can read the summary. The difference goes back to the site alone.
  const auto refused = [&](const std::string& summary, const std::string& difference,
                           const std::string& hint) {
    sessions_.note_misfit(site, "refused: " + summary);
    audit_.add("site refused", {{"run", plan_.run}, {"site", sessions_.name(site)}, {"reason", summary}},
               false);
    return Refusal(Code::FAILED_PRECONDITION,
                   fmt::format("the site {} does not fit the job: {}", name, summary),
                   difference.empty() ? hint : difference + "; " + hint);
  };
  if (heartbeat.has_left()) sessions_.note_departure(site, foreign_text(heartbeat.misfit()));
  if (!heartbeat.misfit().empty()) throw refused(foreign_text(heartbeat.misfit()), "", "");
  if (!heartbeat.delay().empty()) sessions_.note_problem(site, foreign_text(heartbeat.delay()));
  if (!heartbeat.has_ready() || heartbeat.ready().digest() != plan_.digest) return;
  const SiteFacts facts = from_wire(heartbeat.ready());
  if (plan_.sharing.is_masked && !facts.knows_later_tasks)
    throw refused("it cannot mask its updates", "",
                  "upgrade Covey at that site, or give the job `secure: false`");
  if ((plan_.sharing.is_encoded || plan_.sharing.is_only_statistics) && !facts.knows_later_tasks)
    throw refused("its Covey is too old for this job", "", "upgrade Covey at that site");
  try {
    record_.require_same_terms(facts.terms);
  } catch (const Misfit& difference) {
    throw refused(difference.summary(), difference.what(), difference.hint());
  }
  log::note(fmt::format("the site {} is ready, with {}", name, described(facts.devices)));
  audit_.add("site ready", {{"run", plan_.run}, {"site", sessions_.name(site)}}, false);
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
  std::shared_ptr<PendingTask> current = sessions_.pending_of(site);
  if (current && id_for(site, current->task()) == task_id && sessions_.has_task(site, *current))
    return current;
  const std::string name = in_quotes(sessions_.name(site));
  for (int other = 0; current && other < sessions_.count(); ++other) {
    if (other == site || id_for(other, current->task()) != task_id) continue;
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
    const std::shared_ptr<void> transfer = sessions_.begin_transfer(
        site, [&call] { call.cancel(); }, true);
    StoredTensors stored = pending ? pending->model() : graph_;
    if (pending && wanted.holds_frozen()) stored.tensors = without(stored.tensors, pending->task().frozen);
    wire::Download download;
    to_wire(stored.tensors, *download.mutable_tensors());
    download.set_skipped(std::max<int64_t>(wanted.skipped(), 0));
    writer.Write(download);
    send_chunks(stored, pending ? pending->task().chunk_bytes : 4 * kSmallestChunk,
                [&](wire::Chunk& chunk) {
                  // The model changes once its round has closed.
                  if (pending) pending_task_of(site, wanted.task(), "was still fetching");
                  sessions_.hear(site, wanted.instance());
                  bytes_sent_ += std::ssize(chunk.data());
                  return write_chunk<wire::Download>(writer, chunk);
                },
                {.skipped = std::max<int64_t>(wanted.skipped(), 0)});
  });
}

void Service::receive_tensors(int site, PendingTask& pending, Call::Reader<wire::Upload>& reader,
                              const wire::Result& result, Answer& answer) {
  const std::shared_ptr<PendingTask::Upload> kept =
      pending.begin_upload(site, result.upload(), result.skipped());
  wire::Upload upload;
  int64_t stored = result.skipped();
  try {
    receive_chunks(
        kept->slot->descriptor, kept->slot->offset, packed_size(answer.stored.tensors),
        [&]() -> const wire::Chunk* {
          // The one before has been stored by now.
          kept->bytes = stored += std::ssize(upload.chunk().data());
          if (!reader.Read(&upload)) return nullptr;
          pending_task_of(site, result.task(), "was still answering");
          sessions_.hear(site, result.instance());
          bytes_received_ += std::ssize(upload.chunk().data());
          return &upload.chunk();
        },
        result.skipped());
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    // One site's offer of weights may be beyond the disk, but an update is no larger than the model.
    if (pending.task().kind != Task::Kind::Weights) pending.abandon(error);
    throw;
  }
  answer.stored = {kept->slot->descriptor, packed(answer.stored.tensors, kept->slot->offset),
                   answer.stored.is_difference};
  answer.holder = kept->slot;
}

void Service::take_answer(Call& call, int site, Call::Reader<wire::Upload>& reader) {
  wire::Upload upload;
  if (!reader.Read(&upload) || !upload.has_result()) {
    throw Refusal(Code::INVALID_ARGUMENT, "its first message is cut short, oversized or malformed");
  }
  const wire::Result& result = upload.result();
  sessions_.hear(site, result.instance());
  const std::shared_ptr<void> transfer = sessions_.begin_transfer(
      site, [&call] { call.cancel(); }, result.tensors_size() > 0);
  const std::shared_ptr<PendingTask> pending = pending_task_of(site, result.task(), "answered");
  if (result.round() != pending->task().round) {
    throw Refusal(Code::INVALID_ARGUMENT, "it names another round than its task's");
  }
  if (result.has_failed()) return sessions_.note_failure(site, *pending);
  Answer answer = from_wire(result);
  pending->check(answer);
  receive_tensors(site, *pending, reader, result, answer);
  if (!sessions_.deliver(site, *pending, std::move(answer))) pending_task_of(site, result.task(), "answered");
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
