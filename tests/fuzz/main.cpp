// Feeds damaged copies of good files to each reader, which must read them or refuse them as bad input.
//
//   covey_fuzz SEEDS_FOLDER [READER]
//
// COVEY_FUZZ_RUNS sets the number of copies for each reader, and COVEY_FUZZ_SEED which they are.
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"
#include "data/folders.h"
#include "fuzz/mutate.h"
#include "fuzz/readers.h"
#include "support/scratch_folder.h"

namespace covey::testing {
namespace {

constexpr int kDefaultRuns = 600;
constexpr int kSecondsUntilHung = 60;

int64_t setting(const char* variable, int64_t fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : parse_integer(text).value_or(fallback);
}

// Leaves at once, so that the file at fault is not cleaned away.
[[noreturn]] void fail(const Path& file, const char* problem) {
  fmt::print(stderr, "FAILED on {}: {}\n", file.string(), problem);
  std::_Exit(1);
}

bool is_accepted(const FuzzedReader& reader, const Path& file, bool is_seed) {
  alarm(kSecondsUntilHung);
  try {
    reader.read(file);
    return true;
  } catch (const std::exception& problem) {
    const Error error = as_error(problem);
    if (is_seed || error.exit_status() != kExitBadInput || error.hint().empty()) fail(file, problem.what());
    return false;
  }
}

void fuzz(const FuzzedReader& reader, const Path& seeds_folder) {
  std::vector<Path> seeds =
      list_folder(seeds_folder / (reader.seeds != nullptr ? reader.seeds : reader.name)).files;
  std::erase_if(seeds, [&](const Path& seed) { return !seed.string().ends_with(reader.suffix); });
  if (seeds.empty()) fail(seeds_folder / reader.name, "there are no seeds");
  const int64_t runs = setting("COVEY_FUZZ_RUNS", kDefaultRuns) / std::ssize(seeds);
  RandomStream random(seed_key(setting("COVEY_FUZZ_SEED", 0), reader.name));
  int64_t refused = 0;
  for (const Path& seed : seeds) {
    const ScratchFolder scratch;
    const Path name = "0" / seed.filename();
    const std::string bytes = read_file(seed);
    // After a crash or a hang, the last file named here holds its cause.
    fmt::print(stderr, "{}: {}\n", reader.name, (scratch.path() / name).string());
    is_accepted(reader, scratch.write(name, bytes), true);
    for (int64_t run = 0; run < runs; ++run) {
      // Some file systems wait for the disk when a file is overwritten.
      std::filesystem::remove(scratch.path() / name);
      const std::string damaged =
          reader.mutate != nullptr ? reader.mutate(seed, random) : mutated(bytes, random);
      if (!is_accepted(reader, scratch.write(name, damaged), false)) ++refused;
    }
  }
  fmt::print("{}: refused {} of {}\n", reader.name, refused, runs * std::ssize(seeds));
  if (refused == 0) fail(seeds_folder / reader.name, "no damage was noticed");
}

}  // namespace
}  // namespace covey::testing

int main(int count, char** arguments) try {
  int fuzzed = 0;
  for (const covey::testing::FuzzedReader& reader : covey::testing::fuzzed_readers()) {
    if (count < 2 || (count > 2 && reader.name != arguments[2])) continue;
    covey::testing::fuzz(reader, arguments[1]);
    ++fuzzed;
  }
  if (fuzzed > 0) return 0;
  fmt::print(stderr, "usage: covey_fuzz SEEDS_FOLDER [READER]\n");
  return 2;
} catch (const std::exception& problem) {
  covey::testing::fail("the seeds", problem.what());
}
