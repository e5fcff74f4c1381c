#include "engine/cpu/thread_pool.h"

#include <algorithm>
#include <exception>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/clock.h"
#include "base/portable.h"

namespace covey::cpu {
namespace {

// Marks a thread as working. Only the outermost mark counts, so a lane's own tasks are not counted twice.
class Working {
 public:
  explicit Working(BusyNanoseconds& busy) : busy_(busy) {
    if (depth()++ > 0) return;
#ifdef __x86_64__
    // A confident softmax makes subnormal gradients, which many x86 processors handle 100 times slower.
    constexpr unsigned kFlushSubnormals = 0x8040;
    float_mode_ = _mm_getcsr();
    _mm_setcsr(float_mode_ | kFlushSubnormals);
#endif
  }

  Working(const Working&) = delete;
  Working& operator=(const Working&) = delete;

  ~Working() {
    if (--depth() > 0) return;
#ifdef __x86_64__
    _mm_setcsr(float_mode_);
#endif
    busy_ += static_cast<int64_t>(watch_.seconds() * 1e9);
  }

 private:
  static int& depth() {
    thread_local int marks = 0;
    return marks;
  }

  BusyNanoseconds& busy_;
  Stopwatch watch_;
  [[maybe_unused]] unsigned float_mode_ = 0;
};

}  // namespace

void ThreadPool::run_lanes(int lanes, const std::function<void(int)>& body) {
  std::exception_ptr problem;
  working_lanes_ = lanes;
  // Threads that reach the barrier at the loop's end take the tasks that `share` makes.
#pragma omp parallel for num_threads(threads_) schedule(static, 1)
  for (int lane = 0; lane < lanes; ++lane) {
    const Working working(busy_);
    try {
      body(lane);
    } catch (...) {
#pragma omp critical
      problem = std::current_exception();
    }
    --working_lanes_;
  }
  if (problem) std::rethrow_exception(problem);
}

void ThreadPool::share(int64_t count, const std::function<void(int64_t)>& body) {
  if (count <= 1 || threads_per_lane() == 1) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  const int64_t tasks = std::min<int64_t>(count, int64_t{8} * threads_per_lane());
  const auto end = static_cast<uint64_t>(count);  // unsigned, as clang's taskloop counts
#pragma omp taskloop num_tasks(tasks) default(shared)
  for (uint64_t index = 0; index < end; ++index) {
    const Working working(busy_);
    body(static_cast<int64_t>(index));
  }
}

void ThreadPool::share_range(int64_t count, int64_t piece,
                             const std::function<void(int64_t, int64_t)>& body) {
  share(ceil_div(count, piece),
        [&](int64_t index) { body(index * piece, std::min(count, (index + 1) * piece)); });
}

int ThreadPool::threads_per_lane() const {
  return ceil_div(threads_, std::max(1, working_lanes_.load()));
}

}  // namespace covey::cpu
