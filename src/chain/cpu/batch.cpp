#include "chain/cpu/batch.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "chain/cpu/dense_rows.hpp"
#include "chain/cpu/few_rows.hpp"
#include "chain/cpu/step_feed.hpp"
#include "chain/cpu/stepper.hpp"
#include "core/meaning.hpp"
#include "kernels/cpu/sharing.hpp"

namespace sparseline::cpu {
namespace {

/// A thread takes a chunk of blocks through this many layers, so that its rows stay in its own
/// cache and the weights in the shared one. Then the survivors are dealt out again.
constexpr int kLayersPerPass = 16;

void expand(const SparseMatrix& input, const Numbering& numbering, const RowBlock& block) {
  const std::int64_t width = std::ssize(block.rows);
  std::fill_n(block.data, numbering.slots * width, 0.0F);
  for (std::int64_t place = 0; place < width; ++place) {
    if (block.rows[place] == kHole) continue;
    const auto indices = input.indices(block.rows[place]);
    const auto values = input.values(block.rows[place]);
    float* const row = block.data + place;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      row[numbering.slot_of[indices[i]] * width] = values[i];
    }
  }
}

/// Row-major rows with no gaps between them.
template <class Value>
Rows<Value> packed_rows(Value* data, std::span<const std::int32_t> slot_of) {
  return {data, static_cast<std::int32_t>(slot_of.size())};
}

class CpuBatch final : public Batch {
 public:
  CpuBatch(const Model& model, int first_droppable)
      : model_(model),
        first_droppable_(first_droppable),
        pool_(model.target.block_rows * model.widest, model.target.threads),
        feed_(model),
        few_rows_(model, first_droppable),
        dense_rows_(model) {}

  void upload(const SparseMatrix& input) override {
    input_ = input;
    call_.reset();
  }

  void bind(const DenseCall& call) override { call_ = call; }

  /// A chunk writes its rows as it leaves the last layer, and a dropped row when it dies.
  void complete(const std::function<void()>& run_layers) override { run_layers(); }

  void restart() override {
    done_ = 0;
    dying_ = drops_ = !call_ || call_->drops_rows;
    size_ = call_ ? call_->rows : input_.rows();
    if (is_plain_call()) return;
    list_rows();
    if (call_) reserve_for_call();
  }

  int advance(int end) override {
    if (call_ && is_plain_call()) {
      call_->rows <= kFewRows ? few_rows_.run(*call_) : dense_rows_.run(*call_);
      return static_cast<int>(model_.steps.size());
    }
    while (done_ < end)
      pass(feed_.steps(done_, drops_ ? std::min(end, done_ + kLayersPerPass) : end));
    return done_;
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }

  std::vector<std::int32_t> rows() override {
    return {live_.rows.begin(), live_.rows.begin() + size_};
  }

  std::vector<std::int32_t> lifetimes() override { return lifetimes_; }

  void download(std::span<float> values) override {
    export_by_place(model_.planner.outputs().slot_of, values);
  }

  void save(std::span<float> values) override { export_by_place(all_slots(), values); }

  void resume(const RebatchPoint& at, std::span<const float> values) override {
    call_.reset();
    done_ = at.layer;
    drops_ = true;
    dying_ = false;
    size_ = std::ssize(values) / at.slots;
    list_rows();
    const auto slot_of = all_slots();
    parallel_for(std::ssize(blocks_), [&](std::int64_t i) {
      pool_.take(live_.blocks.subspan(i, 1));
      import_rows(packed_rows(values.data(), slot_of), {slot_of}, live_.block(i));
    });
  }

  [[nodiscard]] double hashing_cost() const override { return 0.4; }

  std::vector<std::uint64_t> hashes() override {
    std::vector<std::uint64_t> all(size_);
    parallel_ranges(size_, width_, [&](std::int64_t begin, std::int64_t end) {
      std::vector<std::uint32_t> hash(width_);
      const float* line = live_.start(begin);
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
        if (same_bits(live_.start(row), live_.start(twin))) live_.rows[row] = kHole;
      }
    });
    for (std::size_t i = 0; i < pairs.size(); ++i) dropped[i] = live_.rows[pairs[i].row] == kHole;
    compact();
    return dropped;
  }

 private:
  /// Whether the rows go through the layers as they lie, and not in blocks.
  [[nodiscard]] bool is_plain_call() const {
    return call_ && model_.is_preloaded() && (call_->rows <= kFewRows || dense_rows_.suits());
  }

  void list_rows() {
    pool_.reset();
    lifetimes_.assign(size_, 0);
    width_ = model_.target.width_for(size_);
    blocks_.assign(ceil_div(size_, width_), nullptr);
    rows_.assign(round_up(size_, width_), kHole);
    std::iota(rows_.begin(), rows_.begin() + size_, 0);
    live_ = {width_, blocks_, rows_};
  }

  [[nodiscard]] std::vector<std::int32_t> all_slots() const {
    std::vector<std::int32_t> all(slots());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  void export_by_place(std::span<const std::int32_t> slot_of, std::span<float> values) const {
    std::vector<std::int32_t> places(live_.rows.size(), kHole);
    std::iota(places.begin(), places.begin() + size_, 0);
    const RowBlocks by_place{width_, live_.blocks, places};
    parallel_for(std::ssize(live_.blocks), [&](std::int64_t block) {
      export_rows(by_place.block(block), {slot_of}, packed_rows(values.data(), slot_of));
    });
  }

  [[nodiscard]] std::int64_t slots() const { return model_.steps[done_ - 1].outline.outputs; }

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

  /// For the worst that a call of this size can bring. Memory that is never touched costs nothing.
  void reserve_for_call() {
    const std::int64_t blocks = std::ssize(blocks_);
    const std::int64_t in_flight =
        std::min(blocks, std::max(kMostChunkBlocks, most_chunk_blocks(pool_.block_bytes(), width_) *
                                                        model_.target.threads));
    pool_.reserve(in_flight + (drops_ ? blocks : in_flight));
  }

  [[nodiscard]] Sharing sharing_for(std::span<const Step> steps) const {
    Sharing sharing(model_.target);
    for (const Step& step : steps) {
      sharing.add(step.outline, width_ == 1 ? size_ : std::max(size_, width_));
    }
    return sharing;
  }

  /// Several blocks share the cost of fetching the weights, and can close their own holes.
  [[nodiscard]] std::int64_t blocks_per_chunk(std::span<const Step> steps) const {
    const std::int64_t blocks = std::ssize(live_.blocks);
    const bool heavy =
        std::ranges::any_of(steps, [](const Step& step) { return step.outline.heavy_parts; });
    const std::int64_t fair_share = blocks / (std::int64_t{heavy ? 1 : 4} * thread_count());
    const std::int64_t most = std::min(fair_share, most_chunk_blocks(pool_.block_bytes(), width_));
    if (most <= 1 || (drops_ && !dying_ && !heavy)) return 1;
    return ceil_div(blocks, round_up(ceil_div(blocks, most), thread_count()));
  }

  void pass(std::span<const Step> steps) {
    const std::int64_t blocks = std::ssize(live_.blocks);
    const std::int64_t before = size_;
    const Sharing sharing = sharing_for(steps);
    const bool team = sharing.best() == Sharing::Kind::by_outputs;
    // Too little work to share stays on this thread.
    const ThreadLimit limit(sharing.best() == Sharing::Kind::none ? 1 : 0);
    const std::int64_t grain = team ? std::min(blocks, kMostChunkBlocks) : blocks_per_chunk(steps);
    const auto run = [&](std::int64_t first, std::int64_t last) {
      run_chunk(live_.slice(first, last), steps, team);
    };
    if (team) {
      scratch_.reserve(model_, grain * width_);
      for (std::int64_t at = 0; at < blocks; at += grain) run(at, std::min(blocks, at + grain));
    } else if (!drops_ && ceil_div(blocks, grain) <= thread_count()) {
      parallel_shares(ceil_div(blocks, grain),
                      [&](std::int64_t i) { run(i * grain, std::min(blocks, (i + 1) * grain)); });
    } else {
      parallel_ranges(blocks, grain, run);
    }
    done_ += static_cast<int>(steps.size());
    compact();
    dying_ = size_ < before - before / 8;
  }

  void run_chunk(RowBlocks chunk, std::span<const Step> steps, bool team) {
    const int end = done_ + static_cast<int>(steps.size());
    Stepper stepper(pool_, team, scratch_);
    if (done_ == 0) load(chunk, stepper);
    for (int layer = done_; layer < end && !chunk.blocks.empty(); ++layer) {
      const Step& step = steps[layer - done_];
      const auto live = stepper.run(step, chunk);
      if (!drops_) continue;
      note_lives(layer + 1, live, chunk);
      if (chunk.holes() >= width_) chunk.compact(step.outline.outputs, pool_);
    }
    if (call_ && end == std::ssize(model_.steps)) store(*call_, chunk, stepper);
  }

  void note_lives(int layers_done, std::span<const std::uint64_t> live, const RowBlocks& chunk) {
    auto row = chunk.rows.begin();
    for (const std::uint64_t bits : live) {
      for (std::int64_t lane = 0; lane < width_; ++lane, ++row) {
        if (*row == kHole) continue;
        if (((bits >> lane) & 1U) != 0) {
          lifetimes_[*row] = layers_done;
        } else if (layers_done >= first_droppable_) {
          if (call_) write_dead_row(*call_, *row);
          *row = kHole;
        }
      }
    }
  }

  [[nodiscard]] std::span<float> output_row(const DenseCall& call, std::int64_t row) const {
    const std::size_t outputs = model_.planner.outputs().slot_of.size();
    return {call.output + row * outputs, outputs};
  }

  void write_dead_row(const DenseCall& call, std::int64_t row) const {
    std::ranges::fill(output_row(call, row), 0.0F);
    apply_ending(call.ending, output_row(call, row));
  }

  /// Calls copy(block, columns) to cover the chunk.
  static void for_columns(const RowBlocks& chunk, const Numbering& numbering,
                          const Stepper& stepper, const auto& copy) {
    const ColumnTasks tasks(numbering.slot_of, chunk.width);
    stepper.for_each(std::ssize(chunk.blocks) * tasks.count(), [&](std::int64_t task) {
      copy(chunk.block(task / tasks.count()), tasks[task % tasks.count()]);
    });
  }

  void load(const RowBlocks& chunk, const Stepper& stepper) {
    const Numbering& numbering = model_.planner.inputs();
    pool_.take(chunk.blocks);
    if (call_) {
      for_columns(chunk, numbering, stepper, [&](const RowBlock& block, const Columns& columns) {
        import_rows(packed_rows(call_->input, numbering.slot_of), columns, block);
      });
    } else {
      stepper.for_each(std::ssize(chunk.blocks),
                       [&](std::int64_t block) { expand(input_, numbering, chunk.block(block)); });
    }
  }

  void store(const DenseCall& call, const RowBlocks& chunk, const Stepper& stepper) {
    const Numbering& numbering = model_.planner.outputs();
    for_columns(chunk, numbering, stepper, [&](const RowBlock& block, const Columns& columns) {
      export_rows(block, columns, packed_rows(call.output, numbering.slot_of));
    });
    stepper.for_each(call.ending == Ending::none ? 0 : std::ssize(chunk.blocks),
                     [&](std::int64_t i) {
                       for (const std::int32_t row : chunk.block(i).rows) {
                         if (row != kHole) apply_ending(call.ending, output_row(call, row));
                       }
                     });
    pool_.give_back(chunk.blocks);
    std::ranges::fill(chunk.blocks, nullptr);
  }

  const Model& model_;
  int first_droppable_;
  BlockPool pool_;
  StepFeed feed_;
  FewRows few_rows_;
  DenseRows dense_rows_;
  RowMajorScratch scratch_;
  SparseMatrix input_;
  std::optional<DenseCall> call_;
  bool drops_ = true;

  std::int64_t width_ = 1;  ///< The rows in a block.
  std::vector<float*> blocks_;
  std::vector<std::int32_t> rows_;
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
