// A program that runs a Linear in bf16 and in fp16 on the CPU.

#include <array>
#include <cstdio>
#include <sparseline/sparseline.hpp>
#include <vector>

namespace {

using sparseline::ElementType;

/// Takes the bits of 1, 2 and 3 in that type.
int use(ElementType type, std::uint16_t one, std::uint16_t two, std::uint16_t three) {
  const std::array<std::uint16_t, 4> weight{one, 0, one, one};
  const sparseline::Linear layer({weight.data(), 2, 2, type}, std::array{1.0F, 0.0F},
                                 {.keep_dense = false});
  std::vector<std::byte> workspace(layer.workspace_bytes(1));
  const std::array x{one, two};
  std::array<std::uint16_t, 2> y{};
  layer.run({x.data(), 1, 2, type}, {y.data(), 1, 2, type}, {workspace});
  std::array<std::uint16_t, 4> unpacked{};
  layer.unpack({unpacked.data(), 2, 2, type});
  if (layer.type() == type && y == std::array{two, three} && unpacked == weight) return 0;
  std::fprintf(stderr, "broken: %s\n", type == ElementType::bf16 ? "bf16" : "fp16");
  return 1;
}

}  // namespace

int main() {
  return use(ElementType::bf16, 0x3F80, 0x4000, 0x4040) +
         use(ElementType::fp16, 0x3C00, 0x4000, 0x4200);
}
