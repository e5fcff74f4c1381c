#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace covey {

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return pointers;
}

int become(const std::vector<std::string>& command, const Environment& environment) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) (void)std::signal(number, SIG_DFL);
  clearenv();
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
  execvp(command.front().c_str(), pointers_to(command).data());
  return errno;
}

std::string output_of(const std::vector<std::string>& command, const Environment& environment,
                      const Path& folder) {
  const Descriptor output = memory_file("covey-output");
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    const int nothing = open("/dev/null", O_RDWR);
    const bool is_ready = dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDERR_FILENO) >= 0 &&
                          dup2(output.get(), STDOUT_FILENO) >= 0 && chdir(folder.c_str()) == 0;
    _exit(is_ready ? become(command, environment) : 1);
  }
  int status = 1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string text(status == 0 ? std::clamp<off_t>(lseek(output.get(), 0, SEEK_END), 0, PATH_MAX) : 0, '\0');
  read_at(output.get(), 0, std::as_writable_bytes(std::span(text)));
  return text;
}

int run_program(const std::vector<std::string>& command, const std::string& missing_hint) {
  const std::vector<char*> arguments = pointers_to(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int problem = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (problem != 0) {
    throw bad_input(fmt::format("cannot run {}: {}", in_quotes(command[0]), std::strerror(problem)),
                    missing_hint);
  }

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? kExitBySignal + WTERMSIG(status) : WEXITSTATUS(status);
}

TemporaryFolder::TemporaryFolder() {
  std::error_code problem;
  std::string name = (std::filesystem::temp_directory_path(problem) / "covey-XXXXXX").string();
  if (problem || mkdtemp(name.data()) == nullptr) {
    throw failure(
        fmt::format("cannot make a temporary folder: {}", problem ? problem.message() : std::strerror(errno)),
        "set TMPDIR to a folder that you can write to");
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace covey
