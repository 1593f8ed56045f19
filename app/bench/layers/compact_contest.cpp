#include "bench/layers/compact_contest.hpp"

#include <cmath>
#include <numeric>

#include "bench/layers/cusparselt.hpp"
#include "bench/on_gpu.hpp"
#include "bench/verify.hpp"
#include "core/element.hpp"
#include "core/parallel.hpp"
#include "device/cublas.hpp"
#include "generate/random.hpp"
#include "linear/state.hpp"
#include "measure/gpu_timer.hpp"

namespace sparseline::bench {
namespace {

using Bits = std::uint16_t;

/// A matrix of 16-bit values on the host.
struct BitMatrix {
  int rows;
  int columns;
  std::vector<Bits> values = std::vector<Bits>(static_cast<std::size_t>(rows) * columns);

  [[nodiscard]] std::int64_t index(std::int64_t row, std::int64_t column) const {
    return row * columns + column;
  }
};

BitMatrix bits_of(const SparseMatrix& matrix, ElementType type) {
  BitMatrix bits{static_cast<int>(matrix.rows()), static_cast<int>(matrix.columns())};
  parallel_for(matrix.rows(), [&](std::int64_t row) {
    for (auto i = matrix.offsets()[row]; i < matrix.offsets()[row + 1]; ++i) {
      bits.values[bits.index(row, matrix.indices()[i])] = to_bits(matrix.values()[i], type);
    }
  });
  return bits;
}

BitMatrix transpose_of(const BitMatrix& from) {
  BitMatrix to{from.columns, from.rows};
  parallel_ranges(to.rows, 32, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t column = 0; column < to.columns; ++column) {
      for (std::int64_t row = begin; row < end; ++row) {
        // NOLINTNEXTLINE(readability-suspicious-call-argument)
        to.values[to.index(row, column)] = from.values[from.index(column, row)];
      }
    }
  });
  return to;
}

class GpuCompactContest final : public CompactContest {
 public:
  GpuCompactContest(const SparseMatrix& weights, const CompactRules& rules) : rules_(rules) {
    const BitMatrix by_input = bits_of(weights, rules.type);
    weights_ = transpose_of(by_input);
    do {
      layers_.push_back(Linear::State::make(
          {weights_.values.data(), weights_.rows, weights_.columns, rules.type}, {},
          {.device = Device::cuda, .rows = rules.hint, .keep_dense = rules.keep_dense},
          sparseline::Settings("compact.overlap=0"), rules.portable));
    } while (
        needs_more(layers_.size(), layers_[0].bytes() - (rules.keep_dense ? dense_bytes() : 0)));
    do {
      dense_[0].push_back(on_gpu(by_input.values));
      dense_[1].push_back(on_gpu(weights_.values));
    } while (needs_more(dense_[0].size(), dense_bytes()));
  }

  std::vector<Entrant> run(int rows) override {
    prepare(rows);
    return {time_sparseline(), time_cublas(), time_cusparselt()};
  }

  [[nodiscard]] std::string device_name() const override { return device::gpu_name(); }

 private:
  [[nodiscard]] std::size_t dense_bytes() const { return weights_.values.size() * sizeof(Bits); }

  [[nodiscard]] bool needs_more(std::size_t copies, std::size_t bytes) const {
    constexpr std::size_t kMostCopies = 256;
    return rules_.cold && copies < kMostCopies &&
           (copies < 2 || real(copies * bytes) < 4 * limits_.l2_bytes);
  }

  void prepare(int rows) {
    input_ = {rows, weights_.columns};
    parallel_for(rows, [&](std::int64_t row) {
      generate::Random random(0, generate::Purpose::inputs, row);
      for (int input = 0; input < input_.columns; ++input) {
        input_.values[input_.index(row, input)] = to_bits(random.between(-1, 1), rules_.type);
      }
    });
    const auto padded = static_cast<std::size_t>(round_up(rows, cusparselt::kRowMultiple));
    input_.values.resize(padded * input_.columns);
    stream_.upload(x_, input_.values);
    y_.reserve(padded * weights_.rows);
    expected_ = {reference(0), reference(rows - 1)};
  }

  [[nodiscard]] std::vector<float> reference(int row) const {
    std::vector<float> x(input_.columns);
    for (int i = 0; i < input_.columns; ++i) {
      x[i] = from_bits(input_.values[input_.index(row, i)], rules_.type);
    }
    std::vector<float> y(weights_.rows);
    parallel_for(weights_.rows, [&](std::int64_t output) {
      y[output] = static_cast<float>(std::inner_product(
          x.begin(), x.end(), &weights_.values[weights_.index(output, 0)], 0.0, std::plus{},
          [&](double input, Bits weight) { return input * from_bits(weight, rules_.type); }));
    });
    return y;
  }

  /// Every value must be written, and the first and the last row must be near the reference.
  bool is_right(const std::function<void(std::size_t)>& multiply) {
    constexpr int kNanBytes = 0xFF;
    const std::size_t count = static_cast<std::size_t>(input_.rows) * weights_.rows;
    device::check(cudaMemsetAsync(y_.get(), kNanBytes, count * sizeof(Bits), stream_.get()));
    multiply(0);
    const std::vector<Bits> y = stream_.download(y_.get(), count);
    const auto agrees = [&](std::span<const Bits> row, const std::vector<float>& expected) {
      std::vector<float> found;
      for (const Bits bits : row) found.push_back(from_bits(bits, rules_.type));
      return agree(found, expected, rules_.type == ElementType::bf16 ? 2e-2 : 3e-3);
    };
    return std::ranges::count(y, 0xFFFF) == 0 &&
           agrees(std::span(y).first(weights_.rows), expected_[0]) &&
           agrees(std::span(y).last(weights_.rows), expected_[1]);
  }

  /// Fills in the rest of an entrant, whose copies take turns in plain stream order.
  Entrant timed(Entrant entrant, std::size_t copies, std::size_t bytes,
                const std::function<void(std::size_t)>& multiply) {
    entrant.right = is_right(multiply);
    entrant.timing = measure::time_gpu_calls(stream_,
                                             [&] {
                                               for (std::size_t copy = 0; copy < copies; ++copy)
                                                 multiply(copy);
                                             },
                                             {.least_seconds = 0.005, .most_seconds = 0.1});
    entrant.timing.median /= real(copies);
    entrant.timing.least /= real(copies);
    entrant.bytes = bytes;
    entrant.bandwidth_share = real(bytes) / entrant.timing.median / limits_.memory_bandwidth;
    return entrant;
  }

  Entrant time_sparseline() {
    const std::size_t room = layers_[0].workspace_bytes(input_.rows);
    const RunContext context{{workspace_.reserve(room), room}, stream_.get()};
    Entrant entrant =
        timed({.name = "sparseline", .way = layers_[0].describe(input_.rows)}, layers_.size(),
              layers_[0].bytes(), [&](std::size_t copy) {
                layers_[copy].run(
                    {x_.get(), input_.rows, input_.columns, rules_.type, Device::cuda},
                    {y_.get(), input_.rows, weights_.rows, rules_.type, Device::cuda}, context);
              });
    // A call reads only one of the two copies.
    if (rules_.keep_dense) entrant.bandwidth_share.reset();
    return entrant;
  }

  Entrant time_cublas() {
    if (!device::Cublas::is_installed())
      return {.name = "cublas", .skipped = "it is not installed"};
    constexpr std::size_t kLibraryBytes = std::size_t{64} << 20U;
    auto& blas = blas_ ? *blas_ : blas_.emplace();
    const std::span workspace(workspace_.reserve(kLibraryBytes), kLibraryBytes);
    std::vector<Entrant> ways;
    for (const bool by_output : {false, true}) {
      const auto& copies = dense_[by_output ? 1 : 0];
      const auto multiply = [&](std::size_t copy) {
        blas.multiply(
            {.m = input_.rows,
             .n = weights_.rows,
             .k = input_.columns,
             .a = {x_.get(), input_.columns},
             .b = {copies[copy].get(), by_output ? weights_.columns : weights_.rows, by_output},
             .c = y_.get(),
             .c_pitch = weights_.rows,
             .arithmetic = rules_.type == ElementType::bf16 ? device::Arithmetic::bf16
                                                            : device::Arithmetic::fp16,
             .narrow_result = true},
            stream_.get(), workspace);
      };
      ways.push_back(timed({.name = "cublas", .way = by_output ? "[out][in]" : "[in][out]"},
                           copies.size(), dense_bytes(), multiply));
    }
    return std::ranges::min(ways, {}, [](const Entrant& way) { return way.timing.median; });
  }

  Entrant time_cusparselt() {
    const ConstTensorView weight{weights_.values.data(), weights_.rows, weights_.columns,
                                 rules_.type};
    if (const auto obstacle = cusparselt::obstacle(weight))
      return {.name = "cusparselt", .skipped = obstacle};
    std::size_t copies = 1;
    while (needs_more(copies, dense_bytes() / 2)) ++copies;
    const auto [multiply, bytes] =
        cusparselt::plan(weight, copies, x_.get(), y_.get(), input_.rows, stream_);
    return timed({.name = "cusparselt", .way = "searched"}, copies, bytes, multiply);
  }

  CompactRules rules_;
  cuda::Limits limits_ = cuda::Limits::here();
  device::Stream stream_;
  std::optional<device::Cublas> blas_;
  BitMatrix weights_{};  ///< [outputs][inputs]
  std::vector<Linear> layers_;
  std::array<std::vector<std::shared_ptr<Bits>>, 2> dense_;  ///< By input, and by output.

  BitMatrix input_{};
  std::array<std::vector<float>, 2> expected_;
  device::Buffer<Bits> x_;
  device::Buffer<Bits> y_;
  device::Buffer<std::byte> workspace_;
};

}  // namespace

std::unique_ptr<CompactContest> make_compact_contest(const SparseMatrix& weights,
                                                     const CompactRules& rules) {
  device::require_gpu();
  return std::make_unique<GpuCompactContest>(weights, rules);
}

}  // namespace sparseline::bench
