#include "cli/process_setup.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

namespace covey {
namespace {

constexpr const char* kSpinVariable = "GOMP_SPINCOUNT";
bool spin_variable_is_ours = false;
cpu_set_t starting_cores;

// Under OMP_PROC_BIND, libgomp's constructor binds this thread to one core, and so every program that it
// starts.
[[gnu::constructor(101)]] void remember_cores() {
  sched_getaffinity(0, sizeof starting_cores, &starting_cores);
}

// By default an idle OpenMP thread spins for milliseconds, which on a busy machine starves the very thread
// that it waits for. libgomp reads its limit only from the environment, in a constructor, so this runs first.
[[gnu::constructor(101)]] void shorten_spinning() {
  if (std::getenv(kSpinVariable) != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr) return;
  spin_variable_is_ours = setenv(kSpinVariable, "5000", 0) == 0;
}

}  // namespace

void set_up_process() {
  if (spin_variable_is_ours) unsetenv(kSpinVariable);
  if (CPU_COUNT(&starting_cores) > 0) sched_setaffinity(0, sizeof starting_cores, &starting_cores);
  // Otherwise a run's log could be given descriptor 2, and messages would land in it.
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace covey
