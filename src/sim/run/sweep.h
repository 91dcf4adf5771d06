#pragma once

#include <cstddef>
#include <functional>

#include "sim/run/simulation.h"
#include "sim/scenario/study.h"

namespace weft::sim {

// This process's place among those that mpirun or srun started. Runs are independent, so ranks need not talk.
struct ClusterRank {
  std::size_t rank = 0;
  std::size_t ranks = 1;
  std::size_t on_this_host = 1;

  static ClusterRank from_environment();
};

struct SweepOptions {
  RunOptions run;        // Its memory is shared by the threads, and its progress is that of the whole sweep.
  std::size_t jobs = 0;  // 0 for this rank's share of the cores.
  ClusterRank cluster;
};

// Simulates this rank's share of the runs, and hands over the results one at a time and in order.
void run_study(const Study& study, const SweepOptions& options, const std::function<void(Result)>& take);

}  // namespace weft::sim
