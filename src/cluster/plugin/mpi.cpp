// libcovey-mpi.so. It uses nothing of the C++ library, of which the executable has a copy of its own.
#include <mpi.h>

#include "calls.h"

namespace {

constexpr int kTag = 0;
MPI_Request transfer;

void start(int* rank, int* size) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
}

bool has_message(int from) {
  int is_there = 0;
  MPI_Iprobe(from, kTag, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
  return is_there != 0;
}

void begin_sending(int to, const void* bytes, int count) {
  MPI_Isend(bytes, count, MPI_BYTE, to, kTag, MPI_COMM_WORLD, &transfer);
}

void begin_receiving(int from, void* bytes, int count) {
  MPI_Irecv(bytes, count, MPI_BYTE, from, kTag, MPI_COMM_WORLD, &transfer);
}

bool is_done() {
  int has_ended = 0;
  MPI_Test(&transfer, &has_ended, MPI_STATUS_IGNORE);
  return has_ended != 0;
}

void finish() {
  MPI_Finalize();
}

void abort_job(int status) {
  MPI_Abort(MPI_COMM_WORLD, status);
}

}  // namespace

extern "C" const covey::cluster::MpiCalls* covey_mpi_1() {
  static const covey::cluster::MpiCalls calls{start,   has_message, begin_sending, begin_receiving,
                                              is_done, finish,      abort_job};
  return &calls;
}
