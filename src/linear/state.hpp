#pragma once

#include "kernels/settings.hpp"
#include "linear/integers.hpp"
#include "pattern/plan_layer.hpp"
#include "select/select.hpp"
#include "sparseline/linear.hpp"

namespace sparseline {

/// What a Linear is made from. Its arguments have been checked.
template <class Weight>
struct BasicLinearSource {
  Weight weight;
  std::span<const float> bias;
  LinearOptions options;
  Settings settings;
  bool portable;
};
using LinearSource = BasicLinearSource<ByOutput>;

/// With a bf16 or fp16 weight on the host.
using CompactSource = BasicLinearSource<ConstTensorView>;

using Int8Source = BasicLinearSource<IntegerWeight>;

/// A Linear on one device. The arguments of a call have been checked.
class Linear::State {
 public:
  /// With its kernel pinned, for tests and tools. Another type than fp32 is for the CPU, and the
  /// weights must be exact in it.
  static Linear make(const SparseMatrix& weight, std::span<const float> bias,
                     const LinearOptions& options, const Settings& settings, bool portable = false,
                     ElementType type = ElementType::fp32);
  static Linear make(ConstTensorView weight, std::span<const float> bias, LinearOptions options,
                     const Settings& settings, bool portable = false);
  static Linear make_quantized(const QuantizedWeight& weight, std::span<const float> bias,
                               const LinearOptions& options, const Settings& settings);

  /// Linear::run() for a caller whose bias may change, such as a PyTorch module. On the CPU and
  /// without int8, that is added to the outputs on their way to `y`.
  static void run_adding(const Linear& layer, const ConstTensorView& x, const float* bias,
                         const TensorView& y, const RunContext& context);

  virtual ~State() = default;

  /// From an address that is aligned to kAlignment.
  [[nodiscard]] virtual std::size_t workspace_bytes(std::int64_t rows) const = 0;
  virtual void launch(const ConstTensorView& x, const TensorView& y, std::byte* workspace,
                      const RunContext& context) const = 0;
  [[nodiscard]] virtual std::string describe(std::int64_t rows) const = 0;

  /// For run_adding().
  virtual void launch_adding(const ConstTensorView& /*x*/, const float* /*bias*/,
                             const TensorView& /*y*/, std::byte* /*workspace*/,
                             const RunContext& /*context*/) const {
    throw std::logic_error("this layer adds only its own bias");
  }

  /// Only a layer with scales gets this call.
  virtual void launch_quantized(const ConstTensorView& /*x*/,
                                const cpu::int8::Quantization& /*of_x*/, const TensorView& /*y*/,
                                std::byte* /*workspace*/, const RunContext& /*context*/) const {}

  /// To a view of the right shape and type on the CPU.
  virtual void unpack(const TensorView& weight) const = 0;

  /// For at least one row.
  [[nodiscard]] virtual double expected_speedup(std::int64_t rows, ElementType dense) const = 0;

  static constexpr std::size_t kAlignment = 256;

  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  ElementType type = ElementType::fp32;
  Device device = Device::cpu;
  std::size_t bytes = 0;
  std::vector<float> scales;  ///< Of weights in int8.
};

/// Rounds to the view's type. Throws InputError if that is int8 and a value is beyond it.
void write_row(std::span<const float> values, const TensorView& to, std::int64_t row);

/// Fills row i of the view from row `row_of[i]`, which may be longer.
void write_rows(const SparseMatrix& from, std::span<const std::int32_t> row_of,
                const TensorView& to);

std::shared_ptr<Linear::State> make_cpu_linear(const LinearSource& source, ElementType type);
std::shared_ptr<Linear::State> make_int8_linear(const Int8Source& source);

/// On the current GPU. Throws SystemError with the cause if there is none.
std::shared_ptr<Linear::State> make_cuda_linear(const LinearSource& source);
std::shared_ptr<Linear::State> make_cuda_linear(const CompactSource& source);

/// A copy of a matrix in a GPU's memory, with no gaps between its rows. That GPU is the current one
/// while the result lives.
struct Downloaded {
  std::vector<std::byte> bytes;
  std::shared_ptr<void> on_its_gpu;
};
Downloaded download(const ConstTensorView& matrix);

/// With no hint, a layer should suit both this many rows and one, as a language model calls it.
inline constexpr std::int64_t kRowsOfAPrompt = 128;

/// A layer that is ready for its family to pack. Its inputs keep the caller's order.
template <class Target>
struct PlannedLinear {
  Problem<Target> problem;
  Choice<Target> choice;
  LayerPlan layer;
  Numbering outputs;
};

template <class Target>
// NOLINTNEXTLINE(misc-no-recursion): with no tiles, the outputs are in order.
PlannedLinear<Target> plan_linear(const LinearSource& source, const Target& target,
                                  const TilingRules& rules) {
  const auto& [low, high] = source.options.clamp;
  Numbering outputs;
  LayerPlan layer = plan_layer(source.weight, source.bias, {low, high, true}, rules, outputs);
  link(layer, Numbering::identity(source.weight.columns()));
  const bool hinted = source.options.rows != 0;
  // A layer that is called on its own is one of a model's many.
  const Problem<Target> problem{.pattern = pattern_of(layer),
                                .rows = hinted ? source.options.rows : kRowsOfAPrompt,
                                .target = target,
                                .settings = source.settings,
                                .cold = true};
  const Choice<Target> choice = hinted ? choose(problem) : choose_also_for_one_row(problem);
  if (choice.family->layout == Layout::blocked || outputs.is_identity()) {
    return {problem, choice, std::move(layer), std::move(outputs)};
  }
  // A row-major kernel writes the caller's rows itself, so no tile may reorder its outputs.
  LinearSource pinned = source;
  pinned.settings.families = {std::string(choice.family->name)};
  return plan_linear(pinned, target, kNoTiles);
}

}  // namespace sparseline
