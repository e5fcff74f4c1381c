#include "net/server/pending_task.h"

#include "base/units.h"
#include "federation/client_rule.h"
#include "net/refusal.h"

namespace covey::net {

PendingTask::PendingTask(const Task& task, const std::vector<int>& sites, const RoundSpec& rules,
                         StoredTensors model, std::shared_ptr<Spool> spool, std::map<int, OwnPart> own_parts,
                         std::optional<std::vector<TensorInfo>> expected)
    : task_(task),
      own_parts_(std::move(own_parts)),
      expected_(std::move(expected)),
      rules_(rules),
      // A transfer may outlast the model.
      model_file_(model.descriptor >= 0 ? duplicate(model.descriptor) : Descriptor()),
      model_(std::move(model)),
      spool_(std::move(spool)),
      quorum_(rules, static_cast<int>(sites.size())) {
  model_.descriptor = model_file_.get();
  for (const int site : sites) places_[site];
}

Task PendingTask::task_for(int site) const {
  Task own = task_;
  if (const std::lock_guard lock(mutex_); places_.contains(site) && places_.at(site).upload) {
    own.upload = places_.at(site).upload->id;
    own.uploaded = places_.at(site).upload->bytes;
  }
  if (!own_parts_.contains(site)) return own;
  own.standing = own_parts_.at(site).standing;
  own.masking += own_parts_.at(site).masking;
  return own;
}

bool PendingTask::awaits(int site) const {
  const std::lock_guard lock(mutex_);
  return !is_closed_ && places_.contains(site) && !places_.at(site).has_answered;
}

std::vector<int> PendingTask::awaited() const {
  const std::lock_guard lock(mutex_);
  std::vector<int> sites;
  for (const auto& [site, place] : places_) {
    if (!place.has_answered) sites.push_back(site);
  }
  return sites;
}

void PendingTask::check(const Answer& answer) const {
  const std::vector<TensorInfo>& tensors = answer.stored.tensors;
  const auto refused = [](const std::string& cause) {
    return Refusal(Code::INVALID_ARGUMENT, cause, "send the model's own tensors");
  };
  if (const int64_t bytes = packed_size(tensors); bytes > spool_->slot_bytes()) {
    throw refused(fmt::format("an update of {} is oversized: there is room for {}",
                              format_bytes(static_cast<double>(bytes)),
                              format_bytes(static_cast<double>(spool_->slot_bytes()))));
  }
  if (task_.kind == Task::Kind::Weights) return;
  const bool has_update = task_.kind == Task::Kind::Train && answer.report.fault.empty();
  // A masked site may answer with something else than its words.
  const bool is_exact = expected_ && (has_update || !tensors.empty());
  const std::string difference =
      is_exact     ? first_difference(tensors, *expected_, "the update")
      : has_update ? first_difference(without(tensors, task_.frozen),
                                      without(without_sent_state(model_.tensors), task_.frozen), "the update")
                   : first_difference(tensors, {}, "the update");
  if (!difference.empty()) throw refused(difference);
}

std::shared_ptr<PendingTask::Upload> PendingTask::begin_upload(int site, uint64_t id, int64_t skipped) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Upload>& kept = places_.at(site).upload;
  if (skipped == 0) {
    kept.reset();
    kept.reset(new Upload{id, spool_->take_slot()});
  } else if (!kept || kept->id != id || skipped < 0 || skipped > kept->bytes) {
    throw Refusal(Code::DATA_LOSS, "it goes on from bytes that are not here");
  }
  return kept;
}

bool PendingTask::deliver(int site, Answer answer) {
  const std::lock_guard lock(mutex_);
  Place& place = places_.at(site);
  if (is_closed_ || std::exchange(place.has_answered, true)) return false;
  place.has_failed = false;
  place.upload.reset();
  answer.report.client = site;
  if (std::optional<Placement>& placement = answer.report.placement) {
    placement->start = std::max(0.0, seconds() - placement->seconds);
  }
  if (!answer.has_finished && !first_fresh_) first_fresh_ = seconds();
  place.answer = std::move(answer);
  quorum_.answered_after(seconds());
  changed_.notify_all();
  return true;
}

void PendingTask::note_failure(int site) {
  const std::lock_guard lock(mutex_);
  Place& place = places_.at(site);
  place.has_failed = !place.has_answered;
  changed_.notify_all();
}

bool PendingTask::has_failed(int site) const {
  const std::lock_guard lock(mutex_);
  return places_.at(site).has_failed;
}

void PendingTask::set_absent(int site, bool is_absent) {
  const std::lock_guard lock(mutex_);
  places_.at(site).is_absent = is_absent;
}

void PendingTask::withdraw(const ClientReport& report) {
  const std::lock_guard lock(mutex_);
  Place& place = places_.at(report.client);
  if (std::exchange(place.has_answered, true)) return;
  place.answer.emplace().report = report;
  quorum_.withdraw();
}

void PendingTask::abandon(const Error& error) {
  const std::lock_guard lock(mutex_);
  fatal_ = error;
}

std::optional<Answer> PendingTask::take(int site, bool waits) {
  std::unique_lock lock(mutex_);
  if (fatal_) throw Error(*fatal_);
  Place& place = places_.at(site);
  if (waits && !place.has_answered && !is_closed_) {
    changed_.wait_for(lock, std::chrono::milliseconds(is_due_under_lock() ? 1 : 20));
  }
  return std::exchange(place.answer, std::nullopt);
}

bool PendingTask::is_due_under_lock() const {
  // An evaluation is not worth waiting for a site to mend.
  const bool has_enough = quorum_.is_met() || !task_.needs_quorum();
  const auto is_settled = [](const auto& entry) {
    return entry.second.has_answered || entry.second.has_failed || entry.second.is_absent;
  };
  // Those that have finished answer at once, and must not hurry those that still train.
  const double limit = std::max(quorum_.grace_limit(), first_fresh_.value_or(INFINITY) + rules_.grace);
  return seconds() > limit || (has_enough && std::ranges::all_of(places_, is_settled));
}

bool PendingTask::is_due() const {
  const std::lock_guard lock(mutex_);
  return is_due_under_lock();
}

Quorum PendingTask::quorum() const {
  const std::lock_guard lock(mutex_);
  return quorum_;
}

void PendingTask::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
}

}  // namespace covey::net
