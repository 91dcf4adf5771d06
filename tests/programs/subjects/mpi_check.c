// Checks point-to-point, collective and one-sided results. The tests compile it with each MPI's own mpicc.
#include <mpi.h>
#include <stdio.h>

enum { kLongest = 1 << 18, kRanks = 4 };

static int rank;
static int ours[kLongest];
static int got[kLongest];

static int value_of(int owner, int index) { return owner * kLongest + index; }

static void require(int right, const char* what) {
  if (right) return;
  fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void require_values(const int* values, int count, int owner, int first, const char* what) {
  for (int index = 0; index < count; ++index) require(values[index] == value_of(owner, first + index), what);
}

static void check_point_to_point(void) {
  for (int distance = 1; distance < kRanks; ++distance) {
    const int from = (rank + kRanks - distance) % kRanks;
    for (int count = 1; count <= kLongest; count *= 8) {
      MPI_Sendrecv(ours, count, MPI_INT, (rank + distance) % kRanks, 0, got, count, MPI_INT, from, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      require_values(got, count, from, 0, "message");
    }
  }
}

static void check_collectives(void) {
  MPI_Allreduce(ours, got, kLongest, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int index = 0; index < kLongest; ++index) require(got[index] == 6 * kLongest + kRanks * index, "sum");

  const int share = kLongest / kRanks;
  MPI_Alltoall(ours, share, MPI_INT, got, share, MPI_INT, MPI_COMM_WORLD);
  for (int from = 0; from < kRanks; ++from)
    require_values(got + from * share, share, from, rank * share, "share");

  MPI_Bcast(rank == 1 ? ours : got, kLongest, MPI_INT, 1, MPI_COMM_WORLD);
  if (rank != 1) require_values(got, kLongest, 1, 0, "broadcast");
}

static void check_one_sided(void) {
  static int exposed[kLongest];
  const int opposite = (rank + 2) % kRanks;
  MPI_Win window;
  MPI_Win_create(exposed, sizeof(exposed), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(ours, kLongest, MPI_INT, opposite, 0, kLongest, MPI_INT, window);
  MPI_Win_fence(0, window);
  require_values(exposed, kLongest, opposite, 0, "put");
  MPI_Get(got, kLongest, MPI_INT, opposite, 0, kLongest, MPI_INT, window);
  MPI_Win_fence(0, window);
  require_values(got, kLongest, rank, 0, "get");
  const int one = 1;
  MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  if (rank == 0) require(exposed[0] == value_of(opposite, 0) + kRanks, "accumulation");
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks == kRanks, "number of ranks");
  for (int index = 0; index < kLongest; ++index) ours[index] = value_of(rank, index);
  check_point_to_point();
  check_collectives();
  check_one_sided();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("all results are right");
  return MPI_Finalize();
}
