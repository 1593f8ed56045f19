#pragma once

#include <set>
#include <stdexcept>
#include <variant>

#include "io/models/onnx_graph.hpp"

namespace sparseline::io::onnx {

/// The fault of a file, where an InputError is that of its graph.
struct UnreadableTensor : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The tensors that do not depend on the input's values: those in the file, and what nodes make of
/// them.
class Constants {
 public:
  Constants(const Graph& graph, std::filesystem::path model);

  static bool can_fold(const Node& node);

  /// Computes a node whose inputs are all constants.
  void fold(const Node& node);

  /// Computes a Shape node. `open` says which sizes only stand in for those of a call.
  void fold_shape(const Node& node, const Shape& shape, const std::vector<bool>& open);

  void forget(std::string_view name) { tensors_.erase(name); }

  [[nodiscard]] bool contains(std::string_view name) const { return tensors_.contains(name); }

  /// Of two dimensions.
  [[nodiscard]] SparseMatrix matrix(std::string_view name) const;

  /// Dense values that are the same in every call.
  [[nodiscard]] Values fixed(std::string_view name) const;

  /// Older operator sets have an attribute where newer ones have an input. Empty if it has neither.
  [[nodiscard]] Shape integers(const Node& node, std::string_view key, std::size_t input) const;

  /// What a Reshape, Flatten, Squeeze or Unsqueeze makes of a shape.
  [[nodiscard]] Shape shape_after(const Node& node, const Shape& shape) const;

 private:
  using Tensor = std::variant<Stored, Values>;
  using Folder = Tensor (*)(const Constants&, const Node&);

  static const std::map<std::string_view, Folder>& folders();

  [[nodiscard]] const Tensor& find(std::string_view name) const;
  [[nodiscard]] Values get(std::string_view name, bool as_matrix = false) const;
  [[nodiscard]] std::vector<Values> operands(const Node& node) const;
  [[nodiscard]] Values picked(const Node& node) const;

  /// Keeps the time and the memory that folding takes in proportion to the file.
  void spend(const Values& values) const;

  std::filesystem::path model_;
  std::map<std::string_view, Tensor> tensors_;
  mutable std::int64_t allowance_ = 2 * kMaxComputedValues;  ///< Of values read or made.
  mutable std::set<const char*> credited_;                   ///< Tensors that have added to that.
};

}  // namespace sparseline::io::onnx
