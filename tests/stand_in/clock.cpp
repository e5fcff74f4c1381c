// Preloaded, it puts a process's calendar COVEY_STAND_IN_SKEW seconds ahead.
#include <cstdlib>
#include <ctime>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" time_t time(time_t* copy) noexcept {
  timespec real{};
  clock_gettime(CLOCK_REALTIME, &real);
  const char* skew = std::getenv("COVEY_STAND_IN_SKEW");
  const time_t result = real.tv_sec + (skew != nullptr ? std::strtol(skew, nullptr, 10) : 0);
  if (copy != nullptr) *copy = result;
  return result;
}
