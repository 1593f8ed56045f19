#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "chain/cuda/passes/passes.hpp"
#include "device/cuda.hpp"

namespace sparseline::cuda {

/// The device's list of a batch's live rows, and what the host knows of it.
class LiveRows {
 public:
  LiveRows(const device::Stream& stream, const Target& target) : stream_(stream), target_(target) {}

  void reserve(std::int32_t rows);

  /// Starts with that many rows, all of them alive. Unless they are `listed`, none can be dropped.
  void restart(std::int32_t rows, bool listed);

  /// Enqueues dropping the rows that did not reach layer `least`.
  void compact(int least);

  /// Waits for the device and reads its count.
  void settle();

  /// Notes that a step has written row r to place r.
  void gaps_closed() { gapped_ = false; }

  /// The list in ascending order, on the host until the next call. Allocates nothing.
  std::span<const RowSource> fetch();

  [[nodiscard]] RowSet view() const;
  [[nodiscard]] const RowSource* list() const { return rows_.get(); }
  [[nodiscard]] std::int32_t bound() const { return bound_; }
  [[nodiscard]] std::vector<std::int32_t> numbers() const;
  [[nodiscard]] std::vector<std::int32_t> lifetimes() const {
    return stream_.download(lifetimes_.get(), input_rows_);
  }

 private:
  [[nodiscard]] RowLists lists() const;

  const device::Stream& stream_;
  const Target& target_;
  std::vector<RowSource> fetched_;
  device::Buffer<RowSource> rows_;
  device::Buffer<RowSource> staged_;
  device::Buffer<std::int32_t> reach_;
  device::Buffer<std::int32_t> lifetimes_;
  device::Buffer<std::uint8_t> flags_;
  device::Buffer<std::byte> scratch_;
  std::size_t scratch_bytes_ = 0;
  device::Buffer<std::int32_t> count_{1};
  device::Memory host_count_ = device::allocate_pinned(sizeof(std::int32_t));

  std::int32_t reserved_ = -1;
  std::int32_t input_rows_ = 0;
  std::int32_t bound_ = 0;
  bool exact_ = true;
  bool gapped_ = false;
  bool had_gaps_ = false;    ///< Before the last compaction.
  bool tells_host_ = false;  ///< Whether that one writes the host's count itself.
};

}  // namespace sparseline::cuda
