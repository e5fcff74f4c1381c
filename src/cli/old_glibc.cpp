// Static libstdc++ 12 calls arc4random, which glibc has only from 2.36. The linker sends that call here,
// so that the executable also starts on Ubuntu 22.04 and JetPack 6.
#include <sys/random.h>

#include <cstdint>
#include <cstdlib>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker chooses the name
extern "C" uint32_t __wrap_arc4random() {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) std::abort();
  return bits;
}
