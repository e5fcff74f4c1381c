#include "net/server/run_record.h"

#include "base/text.h"
#include "federation/secure/choice.h"
#include "net/pki/certificates.h"
#include "net/pki/digest.h"
#include "net/stored_json.h"

namespace covey::net {

RunRecord::RunRecord(const Path& folder) : file_(folder / "sites.json"), run_(in_hex(secret_bytes(4))) {
  if (!std::filesystem::exists(file_)) return;
  read_stored(file_, [&](const Json& stored) {
    stored.at("run").get_to(run_);
    stored.at("columns").get_to(terms_.columns);
    stored.at("labels").get_to(terms_.labels);
    stored.at("input_type").get_to(terms_.input_type);
    stored.at("buffers").get_to(buffers_);
    stored.at("metadata").get_to(metadata_);
    is_masked_ = stored.value("masked", false);
  });
}

void RunRecord::save() {
  const std::lock_guard lock(mutex_);
  save_under_lock();
}

void RunRecord::save_under_lock() const {
  write_stored(file_, {{"run", run_},
                       {"columns", terms_.columns},
                       {"labels", terms_.labels},
                       {"input_type", terms_.input_type},
                       {"masked", is_masked_},
                       {"buffers", buffers_},
                       {"metadata", metadata_}});
}

void RunRecord::start_terms(const DataTerms& of_job, int round) {
  const std::lock_guard lock(mutex_);
  if (round == 0) terms_ = {};
  try {
    bind_terms(of_job, terms_);
  } catch (const Misfit& misfit) {
    throw bad_input(fmt::format("cannot resume with this job: {}", misfit.what()),
                    "resume with the run's own job, or start a new run with another --out");
  }
}

void RunRecord::keep_masking(const Job& job, int round) {
  const std::string why = why_clear(job);
  if (round > 0 && is_masked_ && !why.empty() && job.secure != false) {
    throw bad_input("cannot resume: the run's updates have been masked, and now could not be, since " + why,
                    "undo that change; or set secure: false, and give each site allow: {clear: always}");
  }
  is_masked_ = why.empty();
}

void RunRecord::require_same_terms(const DataTerms& of_site) {
  const std::lock_guard lock(mutex_);
  const DataTerms before = terms_;
  bind_terms(of_site, terms_);
  if (terms_ != before) save_under_lock();
}

std::vector<std::string> RunRecord::columns() {
  const std::lock_guard lock(mutex_);
  return terms_.columns;
}

void RunRecord::keep_description(const StartingModel& model, const Job& job) {
  const std::lock_guard lock(mutex_);
  // The job's own come last, and may change on resuming.
  buffers_.assign(model.buffers.begin(), model.buffers.end() - std::ssize(job.server.buffers));
  metadata_ = model.state.metadata;
  save_under_lock();
}

StartingModel RunRecord::described(ModelState checkpointed, const Job& job) const {
  if (metadata_.empty()) {
    throw bad_input(
        fmt::format("cannot resume: {} is missing", file_.string()),
        "restore it from a copy, or start a new run with its init set to this run's model.safetensors");
  }
  checkpointed.metadata = metadata_;
  checkpointed.weights = in_stated_order(checkpointed.weights, metadata_, file_);
  StartingModel model{std::move(checkpointed), buffers_};
  model.buffers.insert(model.buffers.end(), job.server.buffers.begin(), job.server.buffers.end());
  return model;
}

}  // namespace covey::net
