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
    const ThreadLimit limit(openmp_threads(context, target_.threads));
    run_in_blocks(x, y, reinterpret_cast<float*>(workspace), CallThreads(context));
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

  [[nodiscard]] std::int64_t blocks_in_flight(std::int64_t rows, int width) const {
    return std::min(ceil_div(rows, width), target_.threads * chunk_blocks());
  }

  /// The threads share the outputs of some blocks, or each has its own blocks and workspace.
  void run_in_blocks(const ConstTensorView& x, const TensorView& y, float* workspace,
                     const CallThreads& threads) const {
    using Kind = cpu::Sharing::Kind;
    const int width = target_.width_for(x.rows);
    const std::int64_t blocks = ceil_div(x.rows, width);
    cpu::Sharing sharing(target_);
    sharing.add(outline(), x.rows);
    const Kind kind = sharing.best();
    const std::int64_t in_flight = blocks_in_flight(x.rows, width);
    const std::int64_t lanes =
        kind == Kind::by_rows ? std::min<std::int64_t>(blocks, target_.threads) : 1;
    const std::int64_t grain = in_flight / lanes;
    threads.for_each(lanes, [&](std::int64_t lane) {
      const std::int64_t end = blocks * (lane + 1) / lanes;
      for (std::int64_t first = blocks * lane / lanes; first < end; first += grain) {
        run_chunk(x, y, width, first, std::min(grain, end - first),
                  workspace + lane * grain * block_floats(width),
                  kind == Kind::by_outputs ? threads : CallThreads());
      }
    });
  }

  void run_chunk(const ConstTensorView& x, const TensorView& y, int width, std::int64_t first_block,
                 std::int64_t blocks, float* workspace, const CallThreads& threads) const {
    const auto inputs_of = [&](std::int64_t block) {
      return workspace + block * block_floats(width);
    };
    const auto outputs_of = [&](std::int64_t block) {
      return inputs_of(block) + std::int64_t{width} * outline().inputs;
    };
    const auto rows_in = [&](std::int64_t block) {
      return RowNumbers((first_block + block) * width, width, x.rows);
    };
    const auto store = [&](std::int64_t block, const cpu::Columns& columns) {
      export_rows({outputs_of(block), rows_in(block).span()}, columns, y);
    };
    const cpu::ColumnTasks loads(input_slots_, width);
    threads.for_each(blocks * loads.count(), [&](std::int64_t task) {
      const std::int64_t block = task / loads.count();
      import_rows(x, loads[task % loads.count()], {inputs_of(block), rows_in(block).span()});
    });
    // The blocks take turns at a part, whose weights are then in the cache.
    const std::int64_t at_once = outline().blocks_at_once;
    const std::int64_t turns = ceil_div(blocks, at_once);
    threads.for_each(std::ssize(outline().parts) * turns, [&](std::int64_t task) {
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
          task / turns, {std::span(in).first(count), std::span(out).first(count), width, live});
      // Outputs that are in order leave while they are still in the cache.
      const auto [first_slot, end_slot] = outline().parts[task / turns];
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
