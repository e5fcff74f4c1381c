#include "workers/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/process.h"
#include "base/process_tree.h"
#include "base/text.h"

namespace covey::workers {
namespace {

// The supervisor's descriptors. The lifeline closes when the run wants the program gone, or has gone itself.
enum : int { kLifeline = 3, kLease, kOrders, kFirstFree };

constexpr unsigned kCleanupSeconds = 60;

// As words that each end in a zero byte, and begin with a letter that says what they are.
std::string encode_orders(const Program& program) {
  std::string orders;
  const auto add = [&](char tag, const std::string& word) { orders += tag + word + '\0'; };
  for (const std::string& word : program.command) add('c', word);
  for (const auto& [name, value] : program.environment) add('e', fmt::format("{}={}", name, value));
  for (const std::string& word : program.cleanup) add('x', word);
  add('f', program.folder);
  add('s', program.scratch);
  return orders;
}

Program read_orders() {
  const Descriptor file(kOrders);
  std::string orders(std::max<off_t>(0, lseek(kOrders, 0, SEEK_END)), '\0');
  read_at(kOrders, 0, std::as_writable_bytes(std::span(orders)));
  Program program;
  for (const std::string& word : split(orders, '\0')) {
    if (word.starts_with('c')) program.command.push_back(word.substr(1));
    if (word.starts_with('e')) assign(program.environment, word.substr(1));
    if (word.starts_with('x')) program.cleanup.push_back(word.substr(1));
    if (word.starts_with('f')) program.folder = word.substr(1);
    if (word.starts_with('s')) program.scratch = word.substr(1);
  }
  return program;
}

// With a limit of `seconds`, unless that is 0. Leaves in `error` why the command could not start.
int start_child(const Words& command, const Program& program, unsigned seconds, int& error) {
  std::array<int, 2> report{};
  const int child = pipe2(report.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    alarm(seconds);
    const int problem = program.folder.empty() || chdir(program.folder.c_str()) == 0
                            ? become(command, program.environment)
                            : errno;
    _exit(write(report[1], &problem, sizeof problem) > 0 ? 127 : 126);
  }
  if (child < 0) {
    error = errno;
    return child;
  }
  const Descriptor reading(report[0]);
  close(report[1]);
  if (read(reading.get(), &error, sizeof error) <= 0) error = 0;
  return child;
}

// Until the program ends, the lifeline closes or a signal asks for the end. Orphans are reaped meanwhile.
void watch_child(int child, const sigset_t& signals, Ending& ending) {
  const Descriptor arrivals(signalfd(-1, &signals, SFD_CLOEXEC));
  std::array<pollfd, 2> watched{{{kLifeline, POLLIN, 0}, {arrivals.get(), POLLIN, 0}}};
  signalfd_siginfo arrival{};
  do {
    int status = 0;
    for (int ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != child) continue;
      ending.wait_status = status;
      return;
    }
    poll(watched.data(), watched.size(), -1);
  } while (watched[0].revents == 0 && read(arrivals.get(), &arrival, sizeof arrival) > 0 &&
           arrival.ssi_signo == SIGCHLD);
}

// The supervisor adopts every orphan, so killing its children until it has none reaches them all.
void end_descendants(int group) {
  if (group > 0) killpg(group, SIGKILL);
  for (int ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    for (const int child : children_of(getpid())) ::kill(child, SIGKILL);
    waitpid(-1, nullptr, 0);
  }
}

}  // namespace

int run_supervisor() {
  prctl(PR_SET_NAME, kSupervisorName);
  for (const int own : {kLifeline, kLease}) fcntl(own, F_SETFD, FD_CLOEXEC);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);

  const Program program = read_orders();
  // A container engine's orphans are its helpers, which other containers may share. The cleanup is for those.
  prctl(PR_SET_CHILD_SUBREAPER, program.cleanup.empty() ? 1 : 0);
  Ending ending{0, SIGKILL};
  const int child =
      program.command.empty() ? -1 : start_child(program.command, program, 0, ending.start_error);
  if (ending.start_error == 0) watch_child(child, signals, ending);
  end_descendants(child);
  if (!program.cleanup.empty() && ending.start_error == 0 && !ending.is_success()) {
    // Its complaints, as that the container has gone already, would hide the worker's last words.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(STDIN_FILENO, stream);
    int ignored = 0;
    waitpid(start_child(program.cleanup, program, kCleanupSeconds, ignored), nullptr, 0);
  }
  std::error_code gone;
  if (!program.scratch.empty()) std::filesystem::remove_all(program.scratch, gone);
  close(kLease);
  send(kLifeline, &ending, sizeof ending, MSG_NOSIGNAL);
  return 0;
}

std::string Ending::describe() const {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  const char* name = sigabbrev_np(number);
  return fmt::format("was killed by {}{}",
                     name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number),
                     number == SIGKILL ? ", as the kernel does when the machine's memory runs out" : "");
}

SupervisedProcess::SupervisedProcess(const Program& program, int output, int lease) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("start a worker");
  }
  lifeline_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  const Descriptor nothing = opened(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
  const Descriptor orders = memory_file("covey-orders");
  const std::string text = encode_orders(program);
  if (write(orders.get(), text.data(), text.size()) != std::ssize(text)) {
    throw system_failure("start a worker");
  }

  // In the order of the supervisor's numbers. Copies above those cannot be overwritten on the way.
  std::vector<Descriptor> handed;
  for (const int source : {-1, output, output, far_end.get(), lease, orders.get()}) {
    handed.push_back(
        opened(fcntl(source < 0 ? nothing.get() : source, F_DUPFD_CLOEXEC, kFirstFree), "start a worker"));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < kFirstFree; ++number) {
    posix_spawn_file_actions_adddup2(&actions, handed[number].get(), number);
  }
  // In a session of its own, it is spared the signals that go to the run's whole group.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int problem = posix_spawn(&pid_, "/proc/self/exe", &actions, &attributes,
                                  pointers_to({kSupervisorName}).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = problem;
  if (problem != 0) throw system_failure("start a worker");
}

SupervisedProcess::~SupervisedProcess() {
  kill();
  wait();
}

void SupervisedProcess::kill() const {
  shutdown(lifeline_.get(), SHUT_WR);
}

Ending SupervisedProcess::wait() {
  if (ending_) return *ending_;
  Ending ending{0, SIGKILL};  // if the supervisor was killed, so was the program
  while (recv(lifeline_.get(), &ending, sizeof ending, MSG_WAITALL) < 0 && errno == EINTR) {
  }
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  return ending_.emplace(ending);
}

}  // namespace covey::workers
