#include "workers/client_states.h"

#include <algorithm>

#include "base/text.h"

namespace covey::workers {
namespace {

namespace fs = std::filesystem;

// A copy has its own name only while it is whole, so a kill leaves at most this.
constexpr const char* kUnfinishedCopy = "partial";

int64_t moment_of(const Task& task) {
  return 2 * int64_t{task.round} + (task.kind == Task::Kind::Evaluate ? 1 : 0);
}

bool is_training(int64_t moment) {
  return moment % 2 == 0;
}

std::string copy_name(int64_t moment) {
  return fmt::format("{}-{}", moment / 2, is_training(moment) ? "train" : "evaluate");
}

std::set<int64_t> moments_in(const Path& folder) {
  std::set<int64_t> moments;
  // The copies' names say when a client was drawn, which a private run keeps secret.
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  fs::remove_all(folder / kUnfinishedCopy);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const int64_t round =
        std::clamp<int64_t>(parse_integer(split(name, '-').front()).value_or(0), 0, INT32_MAX);
    for (const int64_t moment : {2 * round, 2 * round + 1}) {
      if (name == copy_name(moment)) moments.insert(moment);
    }
  }
  return moments;
}

// Going back to a round takes the first copy after it, or the first before training if no evaluation is
// redone.
std::set<int64_t> needed_copies(const std::set<int64_t>& moments, const Task& task) {
  std::vector<int> rounds = task.standing.checkpoints;
  rounds.push_back(task.round - 1);
  std::set<int64_t> needed{moment_of(task)};
  for (const int round : rounds) {
    for (auto next = moments.lower_bound(2 * (int64_t{round} + 1)); next != moments.end(); ++next) {
      needed.insert(*next);
      if (is_training(*next)) break;
    }
  }
  return needed;
}

}  // namespace

Path ClientStates::copy_at(int client, Moment moment) const {
  return folders_.earlier_states(client) / copy_name(moment);
}

void ClientStates::with_copies(const Task& task, const std::function<void(Copies&)>& work) {
  if (is_off_ || task.kind == Task::Kind::Weights) return;
  try {
    if (!clients_.contains(task.client))
      clients_[task.client] = {moments_in(folders_.earlier_states(task.client))};
    work(clients_.at(task.client));
  } catch (const fs::filesystem_error& problem) {
    throw failure(fmt::format("cannot keep a client's state in step with the run: {}: {}",
                              problem.path1().string(), problem.code().message()),
                  problem.code() == std::errc::no_space_on_device
                      ? "free some disk space; a run can then go on with --resume"
                      : "Covey must be able to read and replace all that is in a state folder; under Docker, "
                        "give trainer.container.args a --user with your own ids");
  }
}

void ClientStates::rewind(const Task& task, const std::function<void()>& before_changing) {
  with_copies(task, [&](Copies& copies) {
    const auto first = std::ranges::find_if(copies.moments, [&](Moment moment) {
      return moment >= moment_of(task) || (is_training(moment) && moment / 2 > task.standing.last_counted);
    });
    if (first == copies.moments.end()) return;
    const Moment target = *first;
    while (*copies.moments.rbegin() > target) remove_copy(task.client, *copies.moments.rbegin(), copies);

    const Path state = folders_.state_dir(task.client);
    const Path copy = copy_at(task.client, target);
    const Listing wanted = list_folder(copy);
    Listing present = list_folder(state);
    Listing common = entries_in_common(state, present, copy, copies.in_newest);
    if (before_changing && (common.size() != present.size() || common.size() != wanted.size())) {
      before_changing();
      present = list_folder(state);
      common = entries_in_common(state, present, copy, copies.in_newest);
    }
    // The folder itself stays, since it may be mounted, or be a worker's working folder.
    for (const auto& [path, entry] : present) {
      if (!common.contains(path)) fs::remove_all(state / path);
    }
    for (const auto& [path, entry] : wanted) {
      if (!common.contains(path)) copy_entry(copy / path, state / path, entry.type);
    }
    // Only now, so that a kill on the way leaves the same to be done again.
    remove_copy(task.client, target, copies);
  });
}

void ClientStates::save(const Task& task) {
  with_copies(task, [&](Copies& copies) {
    add_copy(task.client, moment_of(task), copies);
    const std::set<Moment> needed = needed_copies(copies.moments, task);
    for (const Moment moment : std::set(copies.moments)) {
      if (!needed.contains(moment)) remove_copy(task.client, moment, copies);
    }
  });
}

void ClientStates::keep(const Task& task) {
  with_copies(task, [&](Copies& copies) { remove_copy(task.client, moment_of(task), copies); });
}

void ClientStates::add_copy(int client, Moment moment, Copies& copies) const {
  const Path state = folders_.state_dir(client);
  const Listing present = list_folder(state);
  Listing settled = settled_files(present);
  const Path newest = copies.moments.empty() ? Path() : copy_at(client, *copies.moments.rbegin());
  const bool has_entries = !newest.empty() && !copies.is_newest_empty;
  const Listing common =
      has_entries ? entries_in_common(state, present, newest, copies.in_newest) : Listing();
  if (!newest.empty() && common.size() == present.size() &&
      (!has_entries || common.size() == list_folder(newest).size())) {
    // The last task changed nothing, so there is nothing of it to undo.
    fs::rename(newest, copy_at(client, moment));
    copies.moments.erase(*copies.moments.rbegin());
  } else {
    const Path unfinished = folders_.earlier_states(client) / kUnfinishedCopy;
    fs::remove_all(unfinished);
    fs::create_directory(unfinished);
    for (const auto& [path, entry] : present) {
      std::error_code no_links;
      const bool is_shared = entry.type == fs::file_type::regular && common.contains(path);
      if (is_shared) fs::create_hard_link(newest / path, unfinished / path, no_links);
      if (!is_shared || no_links) copy_entry(state / path, unfinished / path, entry.type);
    }
    fs::rename(unfinished, copy_at(client, moment));
  }
  copies.moments.insert(moment);
  copies.in_newest = std::move(settled);
  copies.is_newest_empty = present.empty();
}

void ClientStates::remove_copy(int client, Moment moment, Copies& copies) const {
  if (moment == *copies.moments.rbegin()) copies = {copies.moments};
  const Path unfinished = folders_.earlier_states(client) / kUnfinishedCopy;
  fs::remove_all(unfinished);
  fs::rename(copy_at(client, moment), unfinished);
  copies.moments.erase(moment);
  fs::remove_all(unfinished);
}

}  // namespace covey::workers
