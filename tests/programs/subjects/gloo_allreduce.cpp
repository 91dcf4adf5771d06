// gloo_allreduce RANK FOLDER: one of two ranks, which meet through files in the folder.
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <numeric>
#include <thread>

namespace {

[[noreturn]] void add_and_exit(int rank, const char* folder) {
  auto device = gloo::transport::ibverbs::CreateDevice({.name = "weft0", .port = 1, .index = 0});
  gloo::rendezvous::FileStore store(folder);
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  context->connectFullMesh(store, device);

  constexpr int kCount = 1 << 18;
  std::vector<int> values(kCount);
  std::iota(values.begin(), values.end(), rank);
  gloo::AllreduceRing<int> allreduce(context, {values.data()}, kCount);
  allreduce.run();
  // Gloo does not wait for its last send to complete, yet its destructors abort if it has not.
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  for (int index = 0; index < kCount; ++index) {
    if (values[index] != 2 * index + 1) throw std::runtime_error("a sum is wrong");
  }
  std::puts("sums are right");

  // The ring never waits for its last send, and aborts if it is destroyed before that completes.
  store.set("done" + std::to_string(rank), {'.'});
  store.wait({"done" + std::to_string(1 - rank)});
  std::exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 3) add_and_exit(std::stoi(argv[1]), argv[2]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
