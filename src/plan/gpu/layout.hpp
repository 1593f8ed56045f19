#pragma once

// The data that the planner writes and the CUDA kernels read.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace sparseline::plan::gpu {

inline constexpr int kWarp = 32;

// A tile kernel reads a stream of records, one per block of 16 x 16 weights. A record is the
// weights, in the order of the tensor cores' fragments, and then this header. Lane 4g + t of a warp
// gathers the four inputs `slots[t]`, and ends up with the tile's outputs g and g + 8.
using PanelSlots = std::array<std::array<std::uint32_t, 4>, 4>;

struct RecordHeader {
  PanelSlots slots;
  std::array<std::array<float, 2>, 8> bias;
};

/// The top byte of slots[t][0] holds these flags, and that of slots[t][1] the tile's number.
inline constexpr unsigned kTagShift = 24;
inline constexpr std::uint32_t kSlotMask = (1U << kTagShift) - 1;
inline constexpr std::uint32_t kFresh = 1U << kTagShift;  ///< The panel differs from the last.
inline constexpr std::uint32_t kEndsTile = 2U << kTagShift;
inline constexpr std::uint32_t kEndsWork = 4U << kTagShift;      ///< The warp's last in this layer.
inline constexpr std::uint32_t kGathersAhead = 8U << kTagShift;  ///< Streamed: see Run.

/// In a cluster, a slot also names the block whose shared memory holds it.
inline constexpr unsigned kRankShift = 16;

/// Kernels load this many records ahead, so every stream is followed by as many.
inline constexpr int kRecordsAhead = 4;

constexpr int weight_bytes(bool half) { return half ? 512 : 1024; }
constexpr int record_bytes(bool half) { return weight_bytes(half) + int{sizeof(RecordHeader)}; }

inline constexpr int kPanelsAhead = 4;

/// The tiles that one warp of the streamed kernel takes. To hide the latency of memory it gathers
/// panels ahead: the first few stand here, and each fresh record lists the next one in place of its
/// own. kGathersAhead marks the lists that hold a panel.
struct alignas(16) Run {
  std::array<PanelSlots, kPanelsAhead> panels;
  std::int32_t first_record;
  std::int32_t first_tile;
};

// The on-chip kernel reads records in pairs, and always gathers the second panel. The tags of both
// stand in the first record, where that of slots[t][2] is the step to the next pair, 2. A tile with
// an odd number of blocks gets one more, of zeros.
inline constexpr int kOnChipWarps = 16;  // On a multiprocessor, which the registers allow.

/// The tiles that one part of an on-chip step loads before a layer, or stores after one.
struct alignas(8) Share {
  std::int32_t first;  ///< In the step's list of tiles.
  std::int32_t count;
};

/// On chip, a slot is a line of planes of 8 words, each word one fp32 or two fp16 rows.
inline constexpr int kPlaneColumns = 8;
inline constexpr int kMostPlanes = 3;

/// An odd number of planes, so that slots which differ modulo 4 lie in different banks.
constexpr int line_words(int planes) { return (planes | 1) * kPlaneColumns; }

/// Two copies of the activations: a layer reads one and writes the other.
constexpr int on_chip_bytes(int slots, int planes) { return 2 * slots * line_words(planes) * 4; }

struct alignas(8) Edge {
  std::int32_t input;
  float weight;
};

// The staged kernel copies some lines of 128 bytes to shared memory at a time. Each
// quarter of a warp sums its own output, so a warp takes four outputs together: a quad. A quad's
// edges in one stage are padded to one length, a multiple of kListPairs pairs, and lie as
// [pair of edges][output][2]. Padding reads a line of zeros, because a real one could be infinite.
inline constexpr int kStageLineBytes = 128;
inline constexpr int kStagedWarps = 16;
inline constexpr int kQuad = 4;
inline constexpr int kListPairs = 2;
inline constexpr int kPairsAhead = 2 * kListPairs;  ///< It loads so far past the last list.
inline constexpr std::array<int, 4> kStagedQuads{1, 2, 4, 8};  ///< For a warp, as compiled.
inline constexpr int kZeroLine = -1;

// The resident kernel holds every input of a few rows in shared memory. An input's line is up to
// eight vectors of four rows, or one float. Each thread sums one piece of one output's edges, and
// the pieces that a block takes at once are a window. A warp's edges lie in packs of four to a
// lane, as [window][pack][lane].
inline constexpr std::array<int, 5> kResidentRows{1, 4, 8, 16, 32};  ///< For a block, as compiled.
inline constexpr int kPackEdges = 4;
inline constexpr int kPacksAhead = 2;
inline constexpr int kBankVectors = 8;  ///< The vectors that shared memory serves at once.

struct alignas(16) PackWeights : std::array<float, kPackEdges> {};
struct alignas(8) PackInputs : std::array<std::uint16_t, kPackEdges> {};

/// What one thread does in one window. It sums a piece, and then it may finish an output from that
/// output's pieces. Where outputs are fewer than threads, a team of threads shares each one's rows.
struct alignas(16) Duty {
  float bias = 0;
  std::int32_t output = 0;
  std::uint16_t edges = 0;  ///< Of the longest piece in its warp. Shorter ones are padded.
  std::uint16_t place = 0;  ///< Of its piece among the window's sums.
  std::uint16_t first_piece = 0;
  std::uint8_t pieces = 0;
  std::uint8_t team = 0;  ///< Its size, a power of two, x 16 + this thread's rank; 0 for no output.
};

/// One thread adds up the pieces of an output, so they must be few.
inline constexpr int kMostPieces = 32;

constexpr int shortest_piece(int most_edges) {
  return std::max(kPackEdges, (most_edges + kMostPieces - 1) / kMostPieces);
}

constexpr int resident_vectors(int rows) { return (rows + 3) / 4; }

/// Lanes that read the same vector of their lines at once. They meet in a bank unless their inputs
/// differ modulo this number.
constexpr int rival_lanes(int rows) { return kBankVectors / resident_vectors(rows); }

/// The inputs that a thread stages at a time, with all their loads in flight.
constexpr int staged_at_once(int rows) { return std::max(1, 16 / rows); }

constexpr int most_resident_warps(int rows) { return rows > 16 ? 16 : 32; }

/// The inputs, lines of zeros in every bank for padding to read, and a sum for each thread.
constexpr std::int64_t resident_bytes(std::int64_t inputs, int rows, int warps) {
  return (inputs + kBankVectors + warps * kWarp) * rows * 4;
}

/// Rounds to the 11 bits that a tensor core reads of an fp32 number.
constexpr float nearest_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & 0xFFFFE000U);
}

}  // namespace sparseline::plan::gpu
