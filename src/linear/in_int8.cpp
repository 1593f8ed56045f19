
#include "kernels/cpu/rival.hpp"
#include "kernels/cpu/sharing.hpp"
#include "linear/state.hpp"
#include "linear/threads.hpp"

namespace sparseline {
namespace {

namespace int8 = cpu::int8;

std::shared_ptr<const int8::Kernel> pack_fastest(const int8::Problem& problem, std::int64_t hint) {
  const auto seconds = [&](const int8::Cost& cost, std::int64_t rows) {
    return seconds_of(cost, rows, problem.weights.columns(), problem.weights.rows(),
                      problem.target);
  };
  std::optional<std::pair<const int8::Family*, int8::Cost>> best;
  double least = INFINITY;
  for (const int8::Family& family : int8_families()) {
    const auto cost = problem.settings.allows(family.name) ? family.cost(problem) : std::nullopt;
    if (!cost) continue;
    const double time =
        hint != 0 ? seconds(*cost, hint) : seconds(*cost, kRowsOfAPrompt) * seconds(*cost, 1);
    if (time < least) {
      least = time;
      best = {&family, *cost};
    }
  }
  if (!best) fail("no kernel for int8 is among {}", problem.settings.text());
  return best->first->pack(problem, best->second);
}

class Int8Linear final : public Linear::State {
 public:
  explicit Int8Linear(const Int8Source& source)
      : clamp_(source.options.clamp), one_input_scale_(source.options.one_input_scale) {
    const SparseMatrix& integers = source.weight.integers;
    type = source.weight.type;
    inputs = integers.columns();
    outputs = integers.rows();
    scales = source.weight.scales;
    groups_.resize(ceil_div(outputs, int8::kGroup));
    parallel_ranges(outputs, int8::kGroup, [&](std::int64_t first, std::int64_t end) {
      int8::GroupEpilogue& group = groups_[first / int8::kGroup];
      for (std::int64_t output = first; output < end; ++output) {
        group.weight_sums[output - first] = checked_sum(integers.values(output), output);
        group.scales[output - first] = scales[output];
        group.bias[output - first] = source.bias.empty() ? 0 : source.bias[output];
      }
    });
    kernel_ = pack_fastest({integers, target_, source.settings}, source.options.rows);
    bytes = static_cast<std::size_t>(kernel_->cost.weight_bytes) + std::span(groups_).size_bytes() +
            std::span(scales).size_bytes();
  }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override {
    return std::min(ceil_div(rows, block_rows()), chunk_blocks()) * slot_bytes();
  }

  void launch(const ConstTensorView& x, const TensorView& y, std::byte* workspace,
              const RunContext& context) const override {
    run(x, std::nullopt, y, workspace, context);
  }

  void launch_quantized(const ConstTensorView& x, const int8::Quantization& quantization,
                        const TensorView& y, std::byte* workspace,
                        const RunContext& context) const override {
    run(x, quantization, y, workspace, context);
  }

  [[nodiscard]] std::string describe(std::int64_t /*rows*/) const override {
    return fmt::format("{}, {} rows a block", kernel_->description, block_rows());
  }

  void unpack(const TensorView& weight) const override {
    parallel_ranges(outputs, kernel_->panel_outputs, [&](std::int64_t first, std::int64_t end) {
      std::vector<RowBuilder> edges(end - first);
      kernel_->unpack(first / kernel_->panel_outputs, edges);
      std::vector<float> row(inputs);
      for (std::int64_t output = first; output < end; ++output) {
        const auto& [indices, values] = edges[output - first];
        std::ranges::fill(row, 0.0F);
        for (std::size_t i = 0; i < indices.size(); ++i) row[indices[i]] += values[i];
        if (weight.type != ElementType::int8) {
          for (float& value : row) value *= scales[output];
        }
        write_row(row, weight, output);
      }
    });
  }

  [[nodiscard]] double expected_speedup(std::int64_t rows, ElementType dense) const override {
    return cpu::dense_library_seconds(dense, rows, inputs, outputs, target_) / seconds(rows);
  }

 private:
  /// A block's share of the workspace starts with this. Its rows follow, and then the same as the
  /// kernel takes them.
  struct alignas(64) Header {
    std::array<int8::Quantization, int8::kMostRows> rows;
    int8::Range range;
  };

  static std::int32_t checked_sum(std::span<const float> weights, std::int64_t output) {
    constexpr std::int64_t kMostSize = INT32_MAX / UINT8_MAX;
    std::int64_t sum = 0;
    std::int64_t size = 0;
    for (const float weight : weights) {
      sum += static_cast<int>(weight);
      size += std::abs(static_cast<int>(weight));
    }
    if (size > kMostSize) {
      fail(
          "output {} could overflow int32: the sizes of its integers add up to {}, and the limit "
          "is {}",
          output, size, kMostSize);
    }
    return static_cast<std::int32_t>(sum);
  }

  [[nodiscard]] double seconds(std::int64_t rows) const {
    return seconds_of(kernel_->cost, rows, inputs, outputs, target_);
  }

  [[nodiscard]] std::int64_t block_rows() const { return kernel_->cost.block_rows; }
  [[nodiscard]] std::int64_t row_bytes() const { return round_up(inputs, 64); }
  [[nodiscard]] std::int64_t block_offset() const {
    return std::int64_t{sizeof(Header)} + block_rows() * row_bytes() + int8::kRowPadding;
  }
  [[nodiscard]] std::int64_t slot_bytes() const {
    return block_offset() + round_up(kernel_->block_bytes, 64);
  }

  /// That meet each panel while it is in the cache.
  [[nodiscard]] std::int64_t chunk_blocks() const {
    constexpr std::int64_t kChunkRows = 512;
    constexpr std::int64_t kChunkBytes = 4 << 20;
    return std::clamp<std::int64_t>(kChunkBytes / slot_bytes(), 1, kChunkRows / block_rows());
  }

  [[nodiscard]] Header& header(std::byte* workspace, std::int64_t slot) const {
    return *reinterpret_cast<Header*>(workspace + slot * slot_bytes());
  }

  [[nodiscard]] int8::Quantization quantization_of_all(const ConstTensorView& x,
                                                       std::byte* workspace,
                                                       const CallThreads& threads) const {
    const std::int64_t shares = std::min(ceil_div(x.rows, block_rows()), chunk_blocks());
    threads.for_each(shares, [&](std::int64_t share) {
      int8::Range range;
      for (auto row = x.rows * share / shares; row < x.rows * (share + 1) / shares; ++row) {
        range.include(int8::range_of(x, row));
      }
      header(workspace, share).range = range;
    });
    int8::Range range;
    for (std::int64_t share = 0; share < shares; ++share)
      range.include(header(workspace, share).range);
    return range.in_uint8();
  }

  /// With no quantization for all, each row gets its own.
  void load_block(const ConstTensorView& x, const std::optional<int8::Quantization>& of_all,
                  Header& to) const {
    auto* const start = reinterpret_cast<std::uint8_t*>(&to);
    for (std::int64_t row = 0; row < x.rows; ++row) {
      std::uint8_t* const own = start + sizeof(Header) + row * row_bytes();
      to.rows[row] = of_all ? *of_all : int8::range_of(x, row).in_uint8();
      if (!is_integer(x.type)) {
        int8::quantize(x, row, to.rows[row], own);
        continue;
      }
      const std::uint8_t shift = x.type == ElementType::int8 ? 128 : 0;
      const auto* const from = static_cast<const std::uint8_t*>(x.data) + row * x.row_stride;
      std::transform(from, from + inputs, own,
                     [shift](std::uint8_t value) { return value ^ shift; });
      to.rows[row].zero_point += shift;
    }
    kernel_->lay_out({start + sizeof(Header), static_cast<std::int32_t>(inputs), row_bytes()},
                     static_cast<int>(x.rows), start + block_offset());
  }

  template <class Data>
  [[nodiscard]] BasicTensorView<Data> block_of(BasicTensorView<Data> view,
                                               std::int64_t block) const {
    using Byte = std::conditional_t<std::is_const_v<Data>, const std::byte, std::byte>;
    view.data =
        static_cast<Byte*>(view.data) + block * block_rows() * view.row_stride * size_of(view.type);
    view.rows = std::min(block_rows(), view.rows - block * block_rows());
    return view;
  }

  void run(const ConstTensorView& x, std::optional<int8::Quantization> of_all, const TensorView& y,
           std::byte* workspace, const RunContext& context) const {
    const ThreadLimit limit(openmp_threads(context, target_.threads));
    const bool shared =
        cpu::is_worth_sharing(seconds(x.rows) * target_.clock * target_.threads, target_);
    const CallThreads threads = shared ? CallThreads(context) : CallThreads();
    if (!of_all && one_input_scale_) of_all = quantization_of_all(x, workspace, threads);
    const std::int64_t all_blocks = ceil_div(x.rows, block_rows());
    for (std::int64_t first = 0; first < all_blocks; first += chunk_blocks()) {
      const std::int64_t blocks = std::min(chunk_blocks(), all_blocks - first);
      threads.for_each(blocks, [&](std::int64_t slot) {
        load_block(block_of(x, first + slot), of_all, header(workspace, slot));
      });
      threads.for_each(ceil_div(outputs, kernel_->panel_outputs) * blocks, [&](std::int64_t task) {
        const std::int64_t slot = task % blocks;
        const Header& own = header(workspace, slot);
        kernel_->launch(task / blocks,
                        {reinterpret_cast<const std::uint8_t*>(&own) + block_offset(),
                         static_cast<int>(slot),
                         static_cast<int>(blocks),
                         {block_of(y, first + slot), own.rows.data(), groups_.data(), clamp_}});
      });
    }
  }

  cpu::Target target_ = cpu::Target::here();
  std::shared_ptr<const int8::Kernel> kernel_;
  std::vector<int8::GroupEpilogue> groups_;
  Clamp clamp_;
  bool one_input_scale_;
};

}  // namespace

std::shared_ptr<Linear::State> make_int8_linear(const Int8Source& source) {
  return std::make_shared<Int8Linear>(source);
}

}  // namespace sparseline
