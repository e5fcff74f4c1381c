#include "net/transport/back_off.h"

#include <thread>

#include "base/log.h"
#include "base/signals.h"
#include "net/pki/certificates.h"
#include "net/pki/digest.h"

namespace covey::net {

double BackOff::next_seconds() {
  const double share = static_cast<unsigned char>(secret_bytes(1)[0]) / 255.0;
  return std::exchange(next_, std::min(most_, 1.6 * next_)) * (0.6 + 0.4 * share);
}

void BackOff::sleep() {
  const double seconds = next_seconds();
  for (const Stopwatch watch; watch.seconds() < seconds; throw_if_stopped()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void BackOff::complain(const Error& problem) {
  if (std::exchange(last_problem_, problem.what()) == problem.what() && since_complaint_.seconds() < 600) {
    return;
  }
  since_complaint_.restart();
  log::warning(fmt::format("{}; trying again{}", problem.what(),
                           problem.hint().empty() ? "" : " (" + problem.hint() + ")"));
}

}  // namespace covey::net
