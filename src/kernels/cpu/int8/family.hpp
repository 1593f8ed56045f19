#pragma once

// What the families for int8 weights share. Their inputs are uint8, and their sums exact.

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/matrix_tools.hpp"
#include "kernels/cpu/int8/finish.hpp"
#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu::int8 {

/// One vector of AVX-512.
inline constexpr int kMostRows = 64;

/// A thread takes a panel of outputs at a time, which is up to this many groups.
inline constexpr int kMostGroups = 4;
inline constexpr int kMostPanel = kMostGroups * kGroup;

/// A kernel may read this far past a row's last input.
inline constexpr int kRowPadding = 256;

struct Problem {
  SparseMatrix weights;  ///< [outputs][inputs]: whole numbers from -255 to 255.
  Target target;
  Settings settings;

  /// The widest that leaves no thread with more to do than it must.
  [[nodiscard]] int panel_outputs() const;
};

struct Edge {
  std::int32_t input;
  std::int8_t weight;
};

/// By their inputs. A weight beyond int8, which a zero point can cause, becomes several edges.
std::vector<Edge> edges_of(const SparseMatrix& weights, std::int64_t output);

/// In clocks of one core, without quantizing and finishing.
struct Cost {
  int block_rows;
  double block_clocks;  ///< For each block of rows, however few it has,
  double row_clocks;    ///< and for each row.
  double weight_bytes;
};

/// If all the threads share a call evenly, and the weights come from memory.
double seconds_of(const Cost& cost, std::int64_t rows, std::int64_t inputs, std::int64_t outputs,
                  const Target& target);

/// Some quantized rows, and their place among those that meet a panel in turn.
struct RowBlock {
  const std::uint8_t* inputs;  ///< As Kernel::lay_out() left them.
  int number;
  int count;
  Outputs outputs;
};

/// One packed layer. It is immutable.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Copies up to cost.block_rows rows to an aligned block of block_bytes.
  virtual void lay_out(const Rows<const std::uint8_t>& from, int rows,
                       std::uint8_t* block) const = 0;

  /// Sums a panel's outputs and finishes them.
  virtual void launch(std::int64_t panel, const RowBlock& block) const = 0;

  /// Adds a panel's weights to the row of each of its outputs.
  virtual void unpack(std::int64_t panel, std::span<RowBuilder> outputs) const = 0;

  std::string_view description;
  Cost cost{};
  int panel_outputs = 0;
  std::int64_t block_bytes = 0;
};

struct Family {
  std::string_view name;
  std::optional<Cost> (*cost)(const Problem&);  ///< Nothing if it does not suit the processor.
  std::shared_ptr<const Kernel> (*pack)(const Problem&, const Cost&);
};

}  // namespace sparseline::cpu::int8
