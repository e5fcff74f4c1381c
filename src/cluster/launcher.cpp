#include "cluster/launcher.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/signals.h"
#include "base/text.h"
#include "cluster/plugin/calls.h"

namespace covey::cluster {
namespace {

constexpr const char* kPluginName = "libcovey-mpi.so";

// After a signal, living ranks answer within this. mpirun's SIGKILL comes a second after its SIGTERM.
constexpr double kGraceSeconds = 0.3;

constexpr size_t kLargestTransfer = size_t{16} << 20;

class LaunchedRank final : public Group {
 public:
  explicit LaunchedRank(const MpiCalls& mpi) : mpi_(mpi) { mpi.start(&rank_, &size_); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool shares_process() const override { return false; }

  void send(int to, std::span<const std::byte> bytes) override {
    if (has_given_up_) throw_if_stopped();
    const uint64_t size = bytes.size();
    send_pieces(to, std::as_bytes(std::span(&size, 1)));
    send_pieces(to, bytes);
  }

  size_t await(int from) override {
    if (has_given_up_) throw_if_stopped();
    poll_until([&] { return mpi_.has_message(from); });
    uint64_t size = 0;
    receive(from, std::as_writable_bytes(std::span(&size, 1)));
    return size;
  }

  void receive(int from, std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const size_t count = std::min(bytes.size(), kLargestTransfer);
      inbox_.resize(std::max(inbox_.size(), count));
      mpi_.begin_receiving(from, inbox_.data(), static_cast<int>(count));
      poll_until(mpi_.is_done);
      std::memcpy(bytes.data(), inbox_.data(), count);
      bytes = bytes.subspan(count);
    }
  }

  void leave(int exit_status) const {
    (void)std::fflush(nullptr);
    // A helper fails only where it cannot tell the root, who would wait for ever.
    if (has_given_up_ || (rank_ > 0 && exit_status != 0)) return mpi_.abort(exit_status);
    mpi_.finish();
  }

 private:
  // MPI's own waits spin, on a core that another rank may need.
  template <class Condition>
  void poll_until(Condition condition) {
    double unsignalled = 0;
    for (const Stopwatch watch; !condition();) {
      const double waited = watch.seconds();
      if (stop_signal() == 0) unsignalled = waited;
      has_given_up_ = rank_ == 0 && waited - unsignalled > kGraceSeconds;
      if (has_given_up_) throw_if_stopped();
      if (waited < 2e-3) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  }

  void send_pieces(int to, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const size_t count = std::min(bytes.size(), kLargestTransfer);
      mpi_.begin_sending(to, bytes.data(), static_cast<int>(count));
      poll_until(mpi_.is_done);
      bytes = bytes.subspan(count);
    }
  }

  const MpiCalls& mpi_;
  int rank_ = 0;
  int size_ = 0;
  bool has_given_up_ = false;
  // A sender may still write after a transfer is given up, so it never writes into a caller's memory.
  std::vector<std::byte> inbox_;
};

std::unique_ptr<LaunchedRank> launched_rank;

// Open MPI's, MPICH's and Slurm's. Slurm sets SLURM_NTASKS in a batch script too, where nothing is launched.
int64_t launched_count(const Environment& environment) {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::optional<int64_t> count = parse_integer(value_of(environment, name))) return *count;
  }
  return 1;
}

// Beside a built executable, or where an installed one has it.
Path usual_plugin() {
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const Path beside = folder / kPluginName;
  return std::filesystem::exists(beside) ? beside : folder.parent_path() / "lib/covey" / kPluginName;
}

const MpiCalls& load_plugin(const Path& path, int64_t count) {
  // Open MPI's own plug-ins look for its symbols globally.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* symbol = library != nullptr ? dlsym(library, kMpiCallsSymbol) : nullptr;
  if (symbol != nullptr) return *reinterpret_cast<const MpiCalls* (*)()>(symbol)();
  throw bad_input(
      fmt::format("a launcher started {} ranks, and Covey's MPI plug-in cannot be loaded: {}", count,
                  dlerror()),
      "build it against this machine's MPI, as docs/scaling.md describes, and name it in COVEY_MPI; or set "
      "COVEY_MPI=off if each rank is meant to be a run of its own");
}

}  // namespace

Group* join_launched_ranks() {
  const Environment environment = own_environment();
  const int64_t count = launched_count(environment);
  const std::string named = value_of(environment, "COVEY_MPI");
  if (count <= 1 || named == "off") return nullptr;
  const Path plugin = named.empty() ? usual_plugin() : std::filesystem::absolute(named);
  launched_rank = std::make_unique<LaunchedRank>(load_plugin(plugin, count));
  if (launched_rank->size() != count) {
    throw bad_input(
        fmt::format("a launcher started {} ranks, and MPI has joined {}", count, launched_rank->size()),
        fmt::format("use the launcher of the MPI that {} was built with; srun may need --mpi=pmix",
                    plugin.string()));
  }
  return launched_rank.get();
}

void leave_launched_ranks(int exit_status) {
  if (launched_rank) launched_rank->leave(exit_status);
}

}  // namespace covey::cluster
