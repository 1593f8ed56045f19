#pragma once

#include <memory>
#include <span>

#include "sparseline/network.hpp"

namespace sparseline {

/// Takes what a model does to each row, in order, and folds it into layers. Scaling and shifting
/// join a neighbouring product. What cannot join one becomes a diagonal layer.
///
/// Each call throws InputError if it does not fit what came before.
class NetworkBuilder {
 public:
  NetworkBuilder();
  NetworkBuilder(NetworkBuilder&&) noexcept;
  NetworkBuilder& operator=(NetworkBuilder&&) noexcept;
  ~NetworkBuilder();

  /// `weights` is [inputs][outputs].
  void multiply(const SparseMatrix& weights);

  /// These take one number, or one for each value of a row. Other counts repeat along the row.
  void scale(std::span<const double> factors);
  void shift(std::span<const double> terms);

  void clamp(Clamp clamp);
  void activate(Activation activation);

  /// Nothing may follow.
  void end(Ending ending);

  /// Leaves the builder empty. There must have been a product.
  Network finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sparseline
