#pragma once

// The kernels of a format whose records are copied to shared memory and decoded there. It supplies
// a Decoder:
//   Decoder(scratch), kScratchBytes
//   prepare(record, vectors)  may write to the record's slot
//   open(record, vectors)
//   fragment(step, half)      the operand for 16 outputs and 16 inputs; asked for in this order
//   close()
// In step s, lane 4g + t has inputs 32 (s / 2) + 8t + 4 (s % 2) and the three after it. So its
// operands from x are vectors as they lie in memory.

#include "kernels/cuda/compact/multiply.cuh"

namespace sparseline::cuda::compact {

/// The records of a walk. Each is copied to one slot while the one before it is read in the other.
/// With more on their way, the first would come later and the warps would start later.
template <int kStrips>
class RecordStream {
 public:
  struct Record {
    uint4* data;
    unsigned vectors;
  };

  __device__ RecordStream(const Weights& weights, const Walk<kStrips>& walk,
                          const Schedule& schedule, Barrier barrier, uint4* slots)
      : weights_(weights),
        walk_(walk),
        bulk_copies_(kHopper && schedule.bulk_copies),
        barrier_(barrier),
        slots_(slots),
        slot_vectors_(schedule.slot_vectors),
        listed_(look_up()) {
    if (const Guess& guess = schedule.guess; guess.vectors > 0) {
      const auto first = static_cast<unsigned>(static_cast<float>(walk.first) * guess.mean_vectors);
      prefetch_in_bulk(weights.vectors + min(first, guess.last_first), guess.vectors);
    }
    if (lane_id() == 0) barrier.init(1);
    __syncwarp();
    request();
  }

  __device__ Record next() {
    if (bulk_copies_) {
      barrier_.wait(step_ % 2);
    } else {
      wait_for_own_copies();
    }
    const Record record{slot(), vectors_};
    // No lane may still be copying, or at the other slot, or at this phase of the barrier.
    __syncwarp();
    if (++step_ % kWarp == 0) listed_ = look_up();
    request();
    return record;
  }

 private:
  [[nodiscard]] __device__ uint4* slot() const { return slots_ + step_ % 2 * slot_vectors_; }

  /// Each lane finds the record of one of the next 32 tiles.
  [[nodiscard]] __device__ uint2 look_up() const {
    const int step = static_cast<int>(step_) + lane_id();
    if (step >= walk_.steps) return {};
    const std::uint32_t* const entry = weights_.firsts + walk_.tile(step);
    return {__ldg(entry), __ldg(entry + 1)};
  }

  __device__ void request() {
    if (static_cast<int>(step_) >= walk_.steps) return;
    const unsigned first = __shfl_sync(kAllLanes, listed_.x, static_cast<int>(step_));
    vectors_ = __shfl_sync(kAllLanes, listed_.y, static_cast<int>(step_)) - first;
    if (bulk_copies_) {
      copy_in_bulk(shared_address(slot()), weights_.vectors + first, vectors_, barrier_);
    } else {
      copy_by_lanes(slot(), weights_.vectors + first, vectors_);
    }
  }

  const Weights& weights_;
  const Walk<kStrips>& walk_;
  bool bulk_copies_;
  Barrier barrier_;
  uint4* slots_;
  int slot_vectors_;
  unsigned step_ = 0;
  uint2 listed_;
  unsigned vectors_ = 0;
};

template <class Decoder, int kStrips>
class DecodingReader {
 public:
  static constexpr bool kTwists = true;

  __device__ DecodingReader(const Weights& weights, const Walk<kStrips>& walk,
                            const Schedule& schedule, const WarpMemory& memory)
      : decoder_(memory.as<uint4>()),
        stream_(weights, walk, schedule, memory.barrier(0),
                memory.as<uint4>() + Decoder::kScratchBytes / 16) {}

  __device__ void open() {
    const auto record = stream_.next();
    Decoder::prepare(record.data, record.vectors);
    decoder_.open(record.data, record.vectors);
  }

  __device__ static void arrange(auto& /*inputs*/) {}

  /// Calls use(step, half, fragment) for the whole tile.
  __device__ void read(const auto& use) {
#pragma unroll
    for (int i = 0; i < 8; ++i) use(i / 2, i % 2, decoder_.fragment(i / 2, i % 2));
    decoder_.close();
  }

  template <bool kBf16, std::size_t kGroups>
  __device__ void multiply(const TileInputs<kGroups>& inputs, StripSums<kGroups>& sums) {
    read([&](int step, int half, uint4 weights) {
#pragma unroll
      for (std::size_t group = 0; group < kGroups; ++group) {
        const uint4 x = inputs[group][step / 2];
        mma<kBf16>(sums[half][group], weights, step % 2 == 0 ? uint2{x.x, x.y} : uint2{x.z, x.w});
      }
    });
  }

 private:
  Decoder decoder_;
  RecordStream<kStrips> stream_;
};

/// Lane 4g + t has inputs 8t and 32 + 8t of row g. Neighbouring rows trade halves first, because
/// stores of whole cache lines are faster.
__device__ inline void store_lines(Rows<Bits> rows, uint4 left, uint4 right) {
  const bool odd = (lane_id() & 4) != 0;
  const auto trade = [](Word word) { return __shfl_xor_sync(kAllLanes, word, 4); };
  const uint4 given = odd ? left : right;
  const uint4 taken{trade(given.x), trade(given.y), trade(given.z), trade(given.w)};
  const auto vectors_of = [&](int row) {
    return reinterpret_cast<uint4*>(rows[lane_id() / 8 * 2 + row]);
  };
  vectors_of(0)[lane_id() % 8] = odd ? taken : left;
  vectors_of(1)[lane_id() % 8] = odd ? right : taken;
}

template <class Decoder>
__global__ void expand_records(const __grid_constant__ Expansion expansion,
                               const __grid_constant__ Schedule schedule) {
  const int warp = uniform(warp_id());
  const int first = (static_cast<int>(blockIdx.x) * warp_count() + warp) * schedule.tiles;
  const Walk<1> walk{first, min(schedule.tiles, expansion.tiles - first), 0, 1};
  DecodingReader<Decoder, 1> reader(expansion.weights, walk, schedule, {warp, schedule.warp_bytes});
  for (int tile = first; tile < first + walk.steps; ++tile) {
    std::array<std::array<uint4, 4>, 2> halves;
    reader.open();
    reader.read([&](int step, int half, uint4 fragment) { halves[half][step] = fragment; });
    Bits* const corner = expansion.dense[tile / expansion.strip_tiles * kTileOutputs] +
                         tile % expansion.strip_tiles * kTileInputs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto own_row = [&](int step) {
        const uint4 a = halves[i / 2][step];
        const uint4 b = halves[i / 2][step + 1];
        return i % 2 == 0 ? uint4{a.x, a.z, b.x, b.z} : uint4{a.y, a.w, b.y, b.w};
      };
      store_lines({corner + 8 * i * expansion.dense.stride, expansion.dense.stride}, own_row(0),
                  own_row(2));
    }
  }
}

template <class Decoder>
void expand_with(const Queue& queue, const Expansion& expansion, const Footprint& footprint) {
  Schedule schedule{};
  schedule.warps = 4;
  schedule.tiles = Decoder::kScratchBytes > 0 ? 2 : 1;  // A scratch must first be cleared.
  schedule.bulk_copies = has_bulk_copies(queue.target.limits);
  schedule.slot_vectors = footprint.slot_vectors;
  schedule.warp_bytes = kBarrierBytes + footprint.bytes();
  launch(queue,
         {.blocks = ceil_div(expansion.tiles, schedule.warps * schedule.tiles),
          .threads = schedule.warps * kWarp,
          .shared_bytes = schedule.warps * schedule.warp_bytes},
         expand_records<Decoder>, expansion, schedule);
}

}  // namespace sparseline::cuda::compact
