#include "net/run_record.h"

#include "base/text.h"
#include "net/certificates.h"
#include "net/refusal.h"
#include "net/stored_json.h"

namespace covey::net {
namespace {

void require_same(const std::vector<std::string>& own, const std::vector<std::string>& others,
                  const char* what, const char* key) {
  if (own.empty() || others.empty() || own == others) return;
  const auto [mine, theirs] = std::ranges::mismatch(own, others);
  throw Refusal(
      Code::FAILED_PRECONDITION,
      fmt::format("the site's {} {} is {}, and that of the sites before it is {}", what,
                  mine - own.begin() + 1, mine != own.end() ? in_quotes(*mine) : "missing",
                  theirs != others.end() ? in_quotes(*theirs) : "missing"),
      fmt::format("list the same names in the same order under data.{}, best of all in the job", key));
}

}  // namespace

RunRecord::RunRecord(const Path& folder) : file_(folder / "sites.json"), run_(in_hex(secret_bytes(4))) {
  if (!std::filesystem::exists(file_)) return;
  read_stored(file_, [&](const Json& stored) {
    stored.at("run").get_to(run_);
    stored.at("columns").get_to(columns_);
    stored.at("class_names").get_to(class_names_);
    stored.at("buffers").get_to(buffers_);
    stored.at("metadata").get_to(metadata_);
  });
}

void RunRecord::save() {
  const std::lock_guard lock(mutex_);
  save_under_lock();
}

void RunRecord::save_under_lock() const {
  write_stored(file_, {{"run", run_},
                       {"columns", columns_},
                       {"class_names", class_names_},
                       {"buffers", buffers_},
                       {"metadata", metadata_}});
}

void RunRecord::require_same_names(const SiteFacts& facts) {
  const std::lock_guard lock(mutex_);
  require_same(facts.columns, columns_, "column", "features");
  require_same(facts.class_names, class_names_, "class", "classes");
  if (facts.columns.size() <= columns_.size() && facts.class_names.size() <= class_names_.size()) return;
  if (columns_.empty()) columns_ = facts.columns;
  if (class_names_.empty()) class_names_ = facts.class_names;
  save_under_lock();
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
