// All that Covey asks of MPI. A plug-in built against the machine's own MPI exports it, so that the
// executable links to none. An error in MPI ends the whole job, so nothing here returns one.
#pragma once

namespace covey::cluster {

// Its number changes with the struct.
constexpr const char* kMpiCallsSymbol = "covey_mpi_1";

struct MpiCalls {
  void (*start)(int* rank, int* size);
  bool (*has_message)(int from);

  // One transfer at a time, which makes progress only while `is_done` is called.
  void (*begin_sending)(int to, const void* bytes, int count);
  void (*begin_receiving)(int from, void* bytes, int count);
  bool (*is_done)();

  void (*finish)();
  void (*abort)(int status);
};

}  // namespace covey::cluster
