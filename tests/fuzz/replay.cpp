// Stands in for libFuzzer: gives the target each file of a folder.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

#include "fuzz/input.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

int main(int argc, char** argv) {
  weft::fuzz::insist(argc == 2 && !std::filesystem::is_empty(argv[1]), "give a folder of inputs");
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    std::cerr << entry.path().string() << '\n';
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
