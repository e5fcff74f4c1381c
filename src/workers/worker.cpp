#include "workers/worker.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/text.h"

namespace covey::workers {
namespace {

constexpr size_t kRecentOutputBytes = 32768;

}  // namespace

Worker::Worker(const Job& job, Launcher& launcher, ClientFolders& folders, int client,
               std::unique_ptr<gpu::Lease> lease)
    : job_(job),
      folders_(folders),
      client_(client),
      lease_(std::move(lease)),
      socket_(launcher.new_socket()),
      channel_(socket_) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("start a worker");
  output_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  Launcher::Started started = launcher.start(client, socket_, far_end.get(), lease_.get());
  program_name_ = std::move(started.program_name);
  process_ = std::move(started.process);
  if (lease_) lease_->add_root(process_->pid());
}

void Worker::begin(const Task& task, TaskFiles files) {
  task_ = task;
  client_ = task.client;
  files_ = std::move(files);
  heading_ = fmt::format("--- {} ---\n", task.describe());
  recent_output_.clear();
  starting_seconds_ = 0;
  watch_.restart();
  if (has_greeted_) send_task();
}

void Worker::send_task() {
  std::vector<int> files{files_.model, files_.reply.get()};
  if (comes_with_data(job_, task_.value())) {
    const std::string archive = job_.trainer.value().data_of(task_->client);
    data_ = memory_file("covey-data");
    write_at(data_.get(), 0, std::as_bytes(std::span(archive)), "hand a client its data");
    files.push_back(data_.get());
  }
  channel_.send(task_message(job_, task_.value(), folders_.state_dir(client_), files_.tensors),
                std::move(files));
}

void Worker::stop(bool is_final) {
  channel_.send(stop_message(is_final));
  is_leaving_ = true;
  watch_.restart();
}

void Worker::kill(const std::string& reason) {
  if (kill_reason_.empty()) kill_reason_ = reason;
  is_leaving_ = true;
  process_->kill();
}

void Worker::watch(std::vector<pollfd>& watched) const {
  if (has_gone_) return watched.resize(watched.size() + kWatched, {-1, 0, 0});
  watched.insert(watched.end(), {{output_.get(), POLLIN, 0},
                                 kill_reason_.empty() ? channel_.wanted() : pollfd{-1, 0, 0},
                                 {process_->descriptor(), POLLIN, 0}});
}

std::optional<Attempt> Worker::attend(std::span<const pollfd> events) {
  if (events[0].revents != 0) read_output();
  if (events[0].revents == POLLHUP) output_ = {};
  // A last reply comes before the ending, which is then seen again at the next poll.
  if ((events[1].revents != 0 || events[2].revents != 0) && kill_reason_.empty()) {
    try {
      if (std::optional<Attempt> answered = read_messages()) return answered;
    } catch (const Error& error) {
      if (error.exit_status() != kExitBadInput) throw;
      kill(fmt::format("sent a bad message: {}", error.what()));
    }
  }
  return events[2].revents != 0 ? take_ending() : std::nullopt;
}

// Only what is there now, so that a flood cannot hold up the other workers.
void Worker::read_output() {
  int waiting = 0;
  if (!output_ || ioctl(output_.get(), FIONREAD, &waiting) != 0 || waiting == 0) return;
  std::string text(waiting, '\0');
  text.resize(std::max<ssize_t>(0, read(output_.get(), text.data(), text.size())));
  folders_.append(client_, std::exchange(heading_, "") + text);
  recent_output_ += text;
  recent_output_.erase(0, recent_output_.size() - std::min(recent_output_.size(), kRecentOutputBytes));
}

std::optional<Attempt> Worker::read_messages() {
  channel_.exchange();
  while (const std::optional<std::string> line = channel_.take_line()) {
    if (!task_) throw bad_input("it had no task to answer", "");
    if (has_greeted_) {
      Reply reply = parse_reply(*line, files_.reply.get());
      Attempt attempt = end_task();
      attempt.reply = std::move(reply);
      has_replied_ = true;
      return attempt;
    }
    check_hello(*line);
    starting_seconds_ = seconds();
    has_greeted_ = true;
    // A container's processes do not descend from the supervisor.
    if (lease_ && job_.trainer.value().container && pid() > 0) lease_->add_root(pid());
    channel_.send(welcome_message(job_, client_, folders_.state_dir(client_)));
    send_task();
  }
  return std::nullopt;
}

std::optional<Attempt> Worker::take_ending() {
  const Ending ending = process_->wait();
  is_leaving_ = has_gone_ = true;
  if (!task_) watch_.restart();
  if (ending.start_error != 0) {
    const bool is_engine = job_.trainer.value().container.has_value();
    throw bad_input(
        fmt::format("{}: cannot run {}: {}", is_engine ? "trainer.container.engine" : "trainer.command",
                    in_quotes(program_name_), std::strerror(ending.start_error)),
        is_engine ? "install it, or choose another engine"
                  : "name a program on PATH or give its path; a script needs its interpreter first: "
                    "[python3, train.py]");
  }
  read_output();
  if (!task_) return std::nullopt;
  Attempt attempt = end_task();
  watch_.restart();
  attempt.had_connected = has_greeted_;
  attempt.was_killed = !kill_reason_.empty();
  attempt.had_retired = has_replied_ && ending.is_success();
  attempt.failure = !kill_reason_.empty()  ? kill_reason_
                    : !ending.is_success() ? ending.describe()
                    : has_greeted_         ? "exited without a reply"
                                           : kNeverAsked;
  return attempt;
}

Attempt Worker::end_task() {
  data_ = {};
  read_output();
  return {.task = std::exchange(task_, std::nullopt).value(),
          .reply_file = std::move(files_.reply),
          .output = std::move(recent_output_),
          .seconds = watch_.seconds()};
}

}  // namespace covey::workers
