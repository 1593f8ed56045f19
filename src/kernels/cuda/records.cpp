#include "kernels/cuda/records.hpp"

#include <algorithm>
#include <cstring>

namespace sparseline::cuda {
namespace {

/// Which input of a panel lane t gathers with its load i: [i][t].
using Deal = std::array<std::array<int, 4>, 4>;

/// The four lines of one load lie in different banks of shared memory if their addresses differ
/// modulo 4. Inputs that cannot be placed so fill the gaps, which are in the last loads.
Deal deal_to_lanes(const std::array<std::uint32_t, kTile>& addresses) {
  Deal deal{};
  std::array<int, 4> filled{};
  std::array<int, kTile> surplus{};
  int surplus_count = 0;
  for (int input = 0; input < kTile; ++input) {
    const std::uint32_t lane = addresses[input] % 4;
    if (filled[lane] < 4) {
      deal[filled[lane]++][lane] = input;
    } else {
      surplus[surplus_count++] = input;
    }
  }
  for (int lane = 0; lane < 4; ++lane) {
    while (filled[lane] < 4) deal[filled[lane]++][lane] = surplus[--surplus_count];
  }
  return deal;
}

/// The A operand of mma.m16n8k8 twice for fp32, or of mma.m16n8k16 once for fp16.
void write_fragments(const Block& block, const Deal& deal, ElementType type, std::byte* to) {
  for (int pair = 0; pair < 2; ++pair) {
    for (int t = 0; t < 4; ++t) {
      const auto first = block[deal[2 * pair][t]];
      const auto second = block[deal[2 * pair + 1][t]];
      if (type == ElementType::fp16) {
        for (int g = 0; g < 8; ++g) {
          const std::array four{to_half(first[g]), to_half(second[g]), to_half(first[g + 8]),
                                to_half(second[g + 8])};
          std::memcpy(to + ((4 * g + t) * 2 + pair) * sizeof four, &four, sizeof four);
        }
        continue;
      }
      for (int g = 0; g < 8; ++g) {
        const std::array four{first[g], first[g + 8], second[g], second[g + 8]};
        std::memcpy(to + (pair * kWarp + 4 * g + t) * sizeof four, &four, sizeof four);
      }
    }
  }
}

}  // namespace

double record_clocks(int fragments, const Target& target) {
  if (target.strict_fp32) return 128 + 128 * fragments;  // Its shuffles bound it.
  return (95 + 55 * fragments) * (target.element == ElementType::fp16 ? 0.65 : 1);
}

TileUnit tile_unit(const Target& target) {
  if (target.element == ElementType::fp16) return {"fp16 tensor cores", "FP16"};
  return target.strict_fp32 ? TileUnit{"FMA", "FP32"} : TileUnit{"3 x TF32", "TF32"};
}

// The bytes are left unset so that the threads that write them share the page faults.
Records::Records(std::int64_t count, ElementType type)
    : type_(type), bytes_((count + kRecordsAhead) * record_bytes(type)) {
  std::fill(bytes_.begin() + count * record_bytes(type), bytes_.end(), std::byte{});
}

RecordHeader& Records::header(std::int64_t record) {
  return *reinterpret_cast<RecordHeader*>(
      &bytes_[record * record_bytes(type_) + weight_bytes(type_)]);
}

void Records::write(std::int64_t record, const LayerPlan& layer, std::int32_t tile,
                    const Panel& panel, const Block* weights, const Locate& locate) {
  static constexpr Block kZeros{};
  // The processor does not foresee the next page, and tag() would wait for these lines.
  for (int at = 0; at < record_bytes(type_); at += 64)
    __builtin_prefetch(&bytes_[(record + kRecordsAhead) * record_bytes(type_) + at], 0, 2);
  std::array<std::uint32_t, kTile> addresses{};
  std::ranges::transform(panel, addresses.begin(), std::cref(locate));
  const Deal deal = deal_to_lanes(addresses);
  write_fragments(weights != nullptr ? *weights : kZeros, deal, type_,
                  &bytes_[record * record_bytes(type_)]);
  auto& [slots, bias] = header(record);
  for (int i = 0; i < kTile; ++i) {
    slots[i % 4][i / 4] = addresses[deal[i / 4][i % 4]];
    bias[i % 8][i / 8] = layer.bias[tile * kTile + i];
  }
}

void Records::tag(std::int64_t record, std::uint32_t flags, std::uint32_t tile_number) {
  for (auto& lane : header(record).slots) {
    lane[0] |= flags;
    lane[1] |= tile_number << kTagShift;
  }
}

}  // namespace sparseline::cuda
