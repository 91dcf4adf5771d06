// gloo_allreduce RANK FOLDER: one of two ranks, which meet through files in the folder.
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <numeric>

namespace {

bool sums_are_right(int rank, const char* folder) {
  auto device = gloo::transport::ibverbs::CreateDevice({.name = "weft0", .port = 1, .index = 0});
  gloo::rendezvous::FileStore store(folder);
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  context->connectFullMesh(store, device);

  constexpr int kCount = 1 << 18;
  std::vector<int> values(kCount);
  std::iota(values.begin(), values.end(), rank);
  gloo::AllreduceRing<int> allreduce(context, {values.data()}, kCount);
  allreduce.run();
  for (int index = 0; index < kCount; ++index) {
    if (values[index] != 2 * index + 1) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3 || !sums_are_right(std::stoi(argv[1]), argv[2])) return 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  std::puts("sums are right");
}
