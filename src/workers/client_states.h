// Keeps each client's state folder in step with the run. The folder is copied before each task, and put back
// if the task turns out not to count: it crashed, its update was dropped, or the run went back to a
// checkpoint.
#pragma once

#include <functional>
#include <set>

#include "workers/client_folders.h"
#include "workers/folder_copy.h"
#include "workers/messages.h"

namespace covey::workers {

class ClientStates {
 public:
  // A script that owns its loop does not go by rounds, so its folder is left alone.
  ClientStates(const Job& job, const ClientFolders& folders)
      : folders_(folders), is_off_(job.scripts_own_loop() || !job.trainer.value().keeps_state) {}

  // Undoes any earlier try at the task, all that came after it, and any training that was not counted.
  // `before_changing` is called only if the folder has to change.
  void rewind(const Task& task, const std::function<void()>& before_changing = {});

  // Comes just before a try at the task begins.
  void save(const Task& task);

  // For a try that never began. What the folder holds now is what the next starts from.
  void keep(const Task& task);

 private:
  // The place of a task in the run: a round's training, and then its evaluation.
  using Moment = int64_t;

  struct Copies {
    std::set<Moment> moments;      // before each of which the folder was copied
    Listing in_newest = {};        // files that are known to be as in the newest copy
    bool is_newest_empty = false;  // known to be, which spares most scripts all but a rename
  };

  // Calls `work` with the client's copies, if the task is of a kind that has any.
  void with_copies(const Task& task, const std::function<void(Copies&)>& work);
  Path copy_at(int client, Moment moment) const;
  void add_copy(int client, Moment moment, Copies& copies) const;
  void remove_copy(int client, Moment moment, Copies& copies) const;

  const ClientFolders& folders_;
  bool is_off_;
  std::map<int, Copies> clients_;
};

}  // namespace covey::workers
