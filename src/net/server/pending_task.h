// One task, put to several sites: who has answered, and when to stop waiting. Safe in any thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>

#include "base/clock.h"
#include "federation/quorum.h"
#include "net/server/spool.h"
#include "net/terms.h"

namespace covey::net {

class PendingTask {
 public:
  // What differs from one site's task to another's.
  struct OwnPart {
    Standing standing = {};
    std::string masking = {};  // is merged into the task's
  };

  // `model` may be empty. Answers' tensors go into the spool. They must be the `expected` ones if that is
  // set, and otherwise those of an update if the task is to train.
  PendingTask(const Task& task, const std::vector<int>& sites, const RoundSpec& rules, StoredTensors model,
              std::shared_ptr<Spool> spool, std::map<int, OwnPart> own_parts = {},
              std::optional<std::vector<TensorInfo>> expected = {});

  const Task& task() const { return task_; }
  Task task_for(int site) const;  // with its own part
  const StoredTensors& model() const { return model_; }
  Spool& spool() const { return *spool_; }

  bool awaits(int site) const;
  std::vector<int> awaited() const;

  // Throws a Refusal unless an answer of this form could be taken. Its tensors have not yet come.
  void check(const Answer& answer) const;

  // What has come of a site's tensors. It is kept if the transfer is cut, and the site's task then tells of
  // it.
  struct Upload {
    uint64_t id = 0;
    std::shared_ptr<const Spool::Slot> slot;
    std::atomic<int64_t> bytes = 0;
  };

  // Throws a Refusal unless the first `skipped` bytes of that upload are there.
  std::shared_ptr<Upload> begin_upload(int site, uint64_t id, int64_t skipped);

  // False if the site has answered already, or the task is closed.
  bool deliver(int site, Answer answer);

  // The site may still answer, but is not waited for once there is a quorum.
  void note_failure(int site);
  bool has_failed(int site) const;

  // The same, but it can be undone.
  void set_absent(int site, bool is_absent);

  // For a site that can never answer: the report stands in for its answer, and counts towards no quorum.
  void withdraw(const ClientReport& report);

  // For what no site can mend, such as a full disk. `take` then throws it.
  void abandon(const Error& error);

  // Hands out a site's answer, if it has come or, with `waits`, comes within a moment.
  std::optional<Answer> take(int site, bool waits = true);

  // Whether to stop waiting: by the quorum and its grace, and by the deadline.
  bool is_due() const;
  bool is_overdue() const { return seconds() > rules_.deadline; }
  Quorum quorum() const;
  double seconds() const { return watch_.seconds(); }

  void close();

 private:
  struct Place {
    bool has_answered = false;
    bool has_failed = false;
    bool is_absent = false;
    std::optional<Answer> answer;
    std::shared_ptr<Upload> upload;
  };

  bool is_due_under_lock() const;

  const Task task_;
  const std::map<int, OwnPart> own_parts_;
  const std::optional<std::vector<TensorInfo>> expected_;
  const RoundSpec rules_;
  const Descriptor model_file_;
  StoredTensors model_;
  const std::shared_ptr<Spool> spool_;
  const Stopwatch watch_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, Place> places_;
  Quorum quorum_;
  std::optional<double> first_fresh_;  // when an answer came that was not a finished script's
  bool is_closed_ = false;
  std::optional<Error> fatal_;
};

}  // namespace covey::net
