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

  /// Writes one block of a layer, with no tags. Without `weights`, they are zeros.
  void write(std::int64_t record, const LayerPlan& layer, std::int32_t tile, const Panel& panel,
             const Block* weights, const Locate& locate);

  void tag(std::int64_t record, std::uint32_t flags, std::uint32_t tile_number);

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
