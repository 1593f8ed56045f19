#include "kernels/cpu/blocks.hpp"
#include "kernels/cpu/rival.hpp"
#include "kernels/cpu/sharing.hpp"
#include "linear/state.hpp"
#include "linear/threads.hpp"

namespace sparseline {
namespace {

/// The rows of one block.
class RowNumbers {
 public:
  RowNumbers(std::int64_t first, int width, std::int64_t end) : width_(width) {
    for (int place = 0; place < width; ++place) {
      rows_[place] = first + place < end ? static_cast<std::int32_t>(first + place) : cpu::kHole;
    }
  }

  [[nodiscard]] std::span<const std::int32_t> span() const {
    return std::span(rows_).first(width_);
  }

 private:
  std::array<std::int32_t, cpu::kMostBlockRows> rows_{};
  int width_;
};

/// Shares of a call that need nothing from each other: some blocks of rows, by some of the parts.
/// Each lays its own blocks out, which is sooner done than fetching what other cores laid out.
struct Grid {
  std::int64_t row_shares = 1;
  std::int64_t part_shares = 1;
};

/// OpenBLAS has one number of threads for the whole process, which belongs to a Linear's host.
LinearSource without_blas(LinearSource source) {
  auto& families = source.settings.families;
  if (families.contains("openblas")) fail("a Linear does not call OpenBLAS");
  if (!families.empty()) return source;
  for (const cpu::Family& family : families_for(cpu::Target{})) families.emplace(family.name);
  families.erase("openblas");
  return source;
}

class CpuLinear final : public Linear::State {
 public:
  CpuLinear(const LinearSource& source, ElementType element)
      : input_slots_(Numbering::identity(source.weight.columns()).slot_of) {
    type = target_.element = element;
    auto [problem, choice, layer, numbering] = plan_linear(without_blas(source), target_, {});
    problem_ = problem;
    family_ = choice.family;
    outputs_in_order_ = numbering.is_identity();
    kernel_ = choice.family->pack(problem, std::move(layer));
    output_slots_ = std::move(numbering.slot_of);
    bytes = static_cast<std::size_t>(outline().cost.weight_bytes);
  }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override {
    const int width = target_.width_for(rows);
    return sizeof(float) * block_floats(width) * blocks_in_flight(rows, width);
  }

  void launch(const ConstTensorView& x, const TensorView& y, std::byte* workspace,
              const RunContext& context) const override {
    launch_adding(x, nullptr, y, workspace, context);
  }

  void launch_adding(const ConstTensorView& x, const float* bias, const TensorView& y,
                     std::byte* workspace, const RunContext& context) const override {
    const ThreadLimit limit(openmp_threads(context, target_.threads));
    const int threads = context.parallel_for ? target_.threads : thread_count();
    const Call call{x, bias, y, target_.width_for(x.rows)};
    auto* const floats = reinterpret_cast<float*>(workspace);
    if (const auto grid = grid_for(x.rows, threads)) {
      run_grid(call, *grid, floats, CallThreads(context));
    } else {
      run_blocks(call, {0, ceil_div(x.rows, call.width)}, {0, std::ssize(outline().parts)},
                 blocks_in_flight(x.rows, call.width), floats, CallThreads(context));
    }
  }

  [[nodiscard]] std::string describe(std::int64_t rows) const override {
    return cpu::describe(outline(), rows, target_);
  }

  void unpack(const TensorView& weight) const override {
    write_rows(kernel_->unpack(), output_slots_, weight);
  }

  [[nodiscard]] double expected_speedup(std::int64_t rows, ElementType dense) const override {
    cpu::Problem call = problem_;
    call.rows = rows;
    return cpu::dense_library_seconds(dense, rows, inputs, outputs, target_) /
           family_->estimate(call).value_or(INFINITY);
  }

 private:
  struct Call {
    ConstTensorView x;
    const float* bias;
    TensorView y;
    int width;
  };

  struct Range {
    std::int64_t first;
    std::int64_t end;

    [[nodiscard]] std::int64_t size() const { return end - first; }
  };

  [[nodiscard]] const cpu::Outline& outline() const { return kernel_->outline; }

  /// For a block's inputs and its outputs.
  [[nodiscard]] std::int64_t block_floats(int width) const {
    return std::int64_t{width} * (outline().inputs + outline().outputs);
  }

  /// That one thread takes together.
  [[nodiscard]] std::int64_t chunk_blocks() const {
    const std::int64_t widest = std::max(outline().inputs, outline().outputs);
    return std::max<std::int64_t>(
        outline().blocks_at_once,
        cpu::most_chunk_blocks(4 * widest * target_.block_rows, target_.block_rows));
  }

  /// A share takes a whole part's outputs from its workspace to y, so they must be in order.
  [[nodiscard]] std::int64_t most_part_shares() const {
    return outputs_in_order_ ? std::min<std::int64_t>(target_.threads, std::ssize(outline().parts))
                             : 1;
  }

  [[nodiscard]] std::int64_t blocks_in_flight(std::int64_t rows, int width) const {
    return std::min(ceil_div(rows, width) * most_part_shares(), target_.threads * chunk_blocks());
  }

  /// Of one core, for the largest share.
  [[nodiscard]] double share_clocks(std::int64_t rows, const Grid& grid) const {
    constexpr double kInputClocks = 1.2;
    constexpr double kWeightBytesPerClock = 6;
    const cpu::Cost& cost = outline().cost;
    const int width = target_.width_for(rows);
    const std::int64_t blocks = ceil_div(ceil_div(rows, width), grid.row_shares);
    const std::int64_t parts = std::ssize(outline().parts);
    const double products = real(blocks) * (width == 1 ? cost.row_clocks : cost.block_clocks);
    const double fetching =
        real(ceil_div(blocks, chunk_blocks())) * cost.weight_bytes / kWeightBytesPerClock;
    return kInputClocks * real(blocks * width * outline().inputs) +
           (products + fetching) * real(ceil_div(parts, grid.part_shares)) / real(parts);
  }

  /// Nothing if all the threads had better work on the same blocks, step by step.
  [[nodiscard]] std::optional<Grid> grid_for(std::int64_t rows, int threads) const {
    const std::int64_t most_row_shares =
        std::min<std::int64_t>(ceil_div(rows, target_.width_for(rows)), threads);
    if (!outputs_in_order_) {
      cpu::Sharing sharing(target_);
      sharing.add(outline(), rows);
      if (sharing.best() == cpu::Sharing::Kind::by_outputs) return std::nullopt;
      return Grid{sharing.best() == cpu::Sharing::Kind::by_rows ? most_row_shares : 1};
    }
    Grid best;
    if (!cpu::is_worth_sharing(share_clocks(rows, best), target_)) return best;
    for (std::int64_t row_shares = 1; row_shares <= most_row_shares; ++row_shares) {
      const Grid grid{row_shares, std::min(threads / row_shares, most_part_shares())};
      if (share_clocks(rows, grid) < share_clocks(rows, best)) best = grid;
    }
    return best;
  }

  void run_grid(const Call& call, const Grid& grid, float* workspace,
                const CallThreads& threads) const {
    const auto cut = [](std::int64_t count, std::int64_t share, std::int64_t shares) {
      return Range{count * share / shares, count * (share + 1) / shares};
    };
    const std::int64_t shares = grid.row_shares * grid.part_shares;
    const std::int64_t all_blocks = ceil_div(call.x.rows, call.width);
    const std::int64_t room = blocks_in_flight(call.x.rows, call.width) / shares;
    threads.for_each(shares, [&](std::int64_t share) {
      run_blocks(call, cut(all_blocks, share / grid.part_shares, grid.row_shares),
                 cut(std::ssize(outline().parts), share % grid.part_shares, grid.part_shares), room,
                 workspace + share * room * block_floats(call.width), CallThreads());
    });
  }

  /// The workspace has room for so many blocks.
  void run_blocks(const Call& call, Range blocks, Range parts, std::int64_t room, float* workspace,
                  const CallThreads& threads) const {
    for (std::int64_t first = blocks.first; first < blocks.end; first += room) {
      run_chunk(call, first, std::min(room, blocks.end - first), parts, workspace, threads);
    }
  }

  void run_chunk(const Call& call, std::int64_t first_block, std::int64_t blocks, Range parts,
                 float* workspace, const CallThreads& threads) const {
    const ConstTensorView& x = call.x;
    const int width = call.width;
    const auto inputs_of = [&](std::int64_t block) {
      return workspace + block * block_floats(width);
    };
    const auto outputs_of = [&](std::int64_t block) {
      return inputs_of(block) + std::int64_t{width} * outline().inputs;
    };
    const auto rows_in = [&](std::int64_t block) {
      return RowNumbers((first_block + block) * width, width, x.rows);
    };
    const auto store = [&](std::int64_t block, cpu::Columns columns) {
      columns.bias = call.bias;
      export_rows({outputs_of(block), rows_in(block).span()}, columns, call.y);
    };
    const cpu::ColumnTasks loads(input_slots_, width);
    threads.for_each(blocks * loads.count(), [&](std::int64_t task) {
      const std::int64_t block = task / loads.count();
      import_rows(x, loads[task % loads.count()], {inputs_of(block), rows_in(block).span()});
    });
    // The blocks take turns at a part, whose weights are then in the cache.
    const std::int64_t at_once = outline().blocks_at_once;
    const std::int64_t turns = ceil_div(blocks, at_once);
    threads.for_each(parts.size() * turns, [&](std::int64_t task) {
      const std::int64_t part = parts.first + task / turns;
      const std::int64_t first = task % turns * at_once;
      const std::int64_t count = std::min(at_once, blocks - first);
      std::array<const float*, cpu::kMostBlocksAtOnce> in{};
      std::array<float*, cpu::kMostBlocksAtOnce> out{};
      std::array<std::uint64_t, cpu::kMostBlocksAtOnce> live{};
      for (std::int64_t i = 0; i < count; ++i) {
        in[i] = inputs_of(first + i);
        out[i] = outputs_of(first + i);
      }
      kernel_->launch_together(
          part, {std::span(in).first(count), std::span(out).first(count), width, live});
      // Outputs that are in order leave while they are still in the cache.
      const auto [first_slot, end_slot] = outline().parts[part];
      for (std::int64_t i = 0; outputs_in_order_ && i < count; ++i) {
        store(first + i, {output_slots_, first_slot, std::min<std::int64_t>(end_slot, outputs)});
      }
    });
    if (outputs_in_order_) return;
    const cpu::ColumnTasks stores(output_slots_, width);
    threads.for_each(blocks * stores.count(), [&](std::int64_t task) {
      store(task / stores.count(), stores[task % stores.count()]);
    });
  }

  cpu::Target target_ = cpu::Target::here();
  cpu::Problem problem_{};
  const cpu::Family* family_ = nullptr;
  std::shared_ptr<const cpu::Kernel> kernel_;
  std::vector<std::int32_t> input_slots_;
  std::vector<std::int32_t> output_slots_;
  bool outputs_in_order_ = false;
};

}  // namespace

std::shared_ptr<Linear::State> make_cpu_linear(const LinearSource& source, ElementType type) {
  return std::make_shared<CpuLinear>(source, type);
}

}  // namespace sparseline
