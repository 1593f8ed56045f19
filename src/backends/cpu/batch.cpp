#include "backends/cpu/batch.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cpu/row_blocks.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline::cpu {
namespace {

/// A thread takes a chunk of blocks through this many layers, so that its rows stay in its own
/// cache and the weights in the shared one. Then the survivors are dealt out again.
constexpr int kLayersPerPass = 16;
constexpr std::int64_t kChunkBytes = std::int64_t{2} << 20U;
constexpr std::int64_t kChunkRows = 128;

std::int64_t widest(const Model& model) {
  return std::max(model.layers.front().inputs,
                  std::ranges::max_element(model.layers, {}, &plan::LayerPlan::outputs)->outputs);
}

class CpuBatch final : public Batch {
 public:
  CpuBatch(const Model& model, int first_droppable)
      : model_(model),
        first_droppable_(first_droppable),
        width_(model.kernels.block_rows),
        pool_(model.kernels.block_rows, widest(model)) {}

  void upload(const SparseMatrix& input) override { input_ = input; }

  void restart() override {
    pool_.reset();
    done_ = 0;
    dying_ = true;
    size_ = input_.rows();
    lifetimes_.assign(size_, 0);
    live_.blocks.assign(ceil_div(size_, width_), nullptr);
    live_.rows.assign(round_up(size_, width_), kHole);
    std::iota(live_.rows.begin(), live_.rows.begin() + size_, 0);
  }

  int advance(int end) override {
    while (done_ < end) pass(std::min(end, done_ + kLayersPerPass));
    return done_;
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }

  std::vector<std::int32_t> rows() override {
    return {live_.rows.begin(), live_.rows.begin() + size_};
  }

  std::vector<std::int32_t> lifetimes() override { return lifetimes_; }

  void download(std::span<float> values) override {
    const auto& slot_of = model_.planner.outputs().slot_of;
    parallel_ranges(size_, width_, [&](std::int64_t begin, std::int64_t end) {
      for (std::size_t neuron = 0; neuron < slot_of.size(); ++neuron) {
        const float* const line = start(begin) + slot_of[neuron] * width_;
        for (std::int64_t place = begin; place < end; ++place) {
          values[place * slot_of.size() + neuron] = line[place - begin];
        }
      }
    });
  }

  [[nodiscard]] double hashing_cost() const override { return 0.4; }

  std::vector<std::uint64_t> hashes() override {
    std::vector<std::uint64_t> all(size_);
    parallel_ranges(size_, width_, [&](std::int64_t begin, std::int64_t end) {
      std::vector<std::uint32_t> hash(width_);
      const float* line = start(begin);
      for (std::int64_t slot = 0, count = slots(); slot < count; ++slot, line += width_) {
        for (std::size_t row = 0; row < hash.size(); ++row) {
          // Shifts both ways, because values such as 32 have only high bits. This vectorizes.
          const std::uint32_t mixed = (hash[row] + std::bit_cast<std::uint32_t>(line[row])) * 1025;
          hash[row] = mixed ^ (mixed >> 6U);
        }
      }
      std::copy_n(hash.begin(), end - begin, &all[begin]);
    });
    return all;
  }

  std::vector<bool> drop_equal(std::span<const RowPair> pairs) override {
    std::vector<bool> dropped(pairs.size());
    parallel_ranges(std::ssize(pairs), width_, [&](std::int64_t begin, std::int64_t end) {
      for (const auto [row, twin] : pairs.subspan(begin, end - begin)) {
        if (same_bits(start(row), start(twin))) live_.rows[row] = kHole;
      }
    });
    for (std::size_t i = 0; i < pairs.size(); ++i) dropped[i] = live_.rows[pairs[i].row] == kHole;
    compact();
    return dropped;
  }

 private:
  [[nodiscard]] std::int64_t slots() const { return model_.layers[done_ - 1].outputs; }

  [[nodiscard]] const float* start(std::int64_t place) const {
    return live_.blocks[place / width_] + place % width_;
  }

  [[nodiscard]] bool same_bits(const float* a, const float* b) const {
    for (std::int64_t at = 0, end = slots() * width_; at < end; at += width_) {
      if (std::bit_cast<std::uint32_t>(a[at]) != std::bit_cast<std::uint32_t>(b[at])) return false;
    }
    return true;
  }

  void compact() {
    live_.compact(slots(), pool_);
    size_ = std::ssize(live_.rows) - live_.holes();
  }

  /// While rows are dying, a chunk has several blocks, so that it can close its own holes.
  [[nodiscard]] std::int64_t blocks_per_chunk() const {
    const std::int64_t fair_share = std::ssize(live_.blocks) / (std::int64_t{4} * thread_count());
    const std::int64_t most =
        std::min({fair_share, kChunkRows / width_, kChunkBytes / pool_.block_bytes()});
    return dying_ ? std::max<std::int64_t>(1, most) : 1;
  }

  void pass(int end) {
    const std::int64_t grain = blocks_per_chunk();
    std::vector<RowBlocks> chunks(ceil_div(live_.blocks.size(), grain));
    parallel_ranges(std::ssize(live_.blocks), grain, [&](std::int64_t first, std::int64_t last) {
      RowBlocks& chunk = chunks[first / grain];
      chunk.blocks.assign(live_.blocks.begin() + first, live_.blocks.begin() + last);
      chunk.rows.assign(live_.rows.begin() + first * width_, live_.rows.begin() + last * width_);
      if (done_ == 0) expand(chunk);
      float* spare = pool_.take();
      for (int layer = done_; layer < end && !chunk.blocks.empty(); ++layer) {
        run_layer(layer, chunk, spare);
      }
      pool_.give_back(spare);
    });
    live_ = {};
    for (const RowBlocks& chunk : chunks) {
      live_.blocks.insert(live_.blocks.end(), chunk.blocks.begin(), chunk.blocks.end());
      live_.rows.insert(live_.rows.end(), chunk.rows.begin(), chunk.rows.end());
    }
    done_ = end;
    const std::int64_t before = size_;
    compact();
    dying_ = size_ < before - before / 8;
  }

  void expand(RowBlocks& chunk) {
    const plan::Numbering& numbering = model_.planner.inputs();
    for (std::int64_t place = 0; place < std::ssize(chunk.rows); ++place) {
      float*& block = chunk.blocks[place / width_];
      if (place % width_ == 0) {
        block = pool_.take();
        std::fill_n(block, numbering.slots * width_, 0.0F);
      }
      if (chunk.rows[place] == kHole) continue;
      const auto indices = input_.indices(chunk.rows[place]);
      const auto values = input_.values(chunk.rows[place]);
      float* const row = block + place % width_;
      for (std::size_t i = 0; i < indices.size(); ++i) {
        row[numbering.slot_of[indices[i]] * width_] = values[i];
      }
    }
  }

  void run_layer(int number, RowBlocks& chunk, float*& spare) {
    const plan::LayerPlan& layer = model_.layers[number];
    auto row = chunk.rows.begin();
    for (float*& block : chunk.blocks) {
      const std::uint64_t live =
          model_.kernels.tiles(layer, block, spare) | model_.kernels.loose(layer, block, spare);
      std::swap(block, spare);
      for (std::int64_t lane = 0; lane < width_; ++lane, ++row) {
        if (*row == kHole) continue;
        if (((live >> lane) & 1U) != 0) {
          lifetimes_[*row] = number + 1;
        } else if (number + 1 >= first_droppable_) {
          *row = kHole;
        }
      }
    }
    if (chunk.holes() >= width_) chunk.compact(layer.outputs, pool_);
  }

  const Model& model_;
  int first_droppable_;
  std::int64_t width_;  ///< The rows in a block.
  BlockPool pool_;
  SparseMatrix input_;
  RowBlocks live_;
  std::vector<std::int32_t> lifetimes_;
  std::int64_t size_ = 0;
  int done_ = 0;
  bool dying_ = true;
};

}  // namespace

std::unique_ptr<Batch> make_batch(const Model& model, int first_droppable) {
  return std::make_unique<CpuBatch>(model, first_droppable);
}

}  // namespace sparseline::cpu
