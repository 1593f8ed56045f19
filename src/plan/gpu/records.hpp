#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "plan/gpu/step.hpp"
#include "plan/layer_plan.hpp"

namespace sparseline::plan::gpu {

/// Turns a layer's slot into the address under which a kernel finds it.
using Locate = std::function<std::uint32_t(std::int32_t)>;

/// Streams of records, being written. Threads may write different records at the same time.
class Records {
 public:
  Records(std::int64_t count, bool half);

  /// The records that write() makes of these tiles.
  static std::int64_t count(const LayerPlan& layer, std::span<const std::int32_t> tiles);

  /// Writes one warp's work in one layer. The tiles are numbered from `first_number`.
  void write(std::int64_t first_record, const LayerPlan& layer, std::span<const std::int32_t> tiles,
             int first_number, const Locate& locate);

  RecordHeader& header(std::int64_t record);

  Offset<std::byte> add_to(Image& image) const;

 private:
  bool half_;
  std::size_t size_;
  std::shared_ptr<std::byte[]> bytes_;
};

/// Rounds to the nearest fp16 number. Throws if that is infinite.
std::uint16_t to_half(float value);

}  // namespace sparseline::plan::gpu
