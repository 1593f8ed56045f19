#pragma once

// Decides whether a product is worth taking, and makes its Linear.

#include <map>
#include <tuple>

#include "product.hpp"
#include "settings.hpp"
#include "sparseline/linear.hpp"

namespace sparseline::ort {

struct Verdict {
  std::optional<Linear> layer{};  ///< Nothing if the product stays with ONNX Runtime.
  std::string why{};              ///< The expected gain, or why there is none.
  double zeros = 0;               ///< As a share of the weights.
  bool is_shared = false;         ///< An earlier product has the same layer.
};

/// For the products of one graph. Those that are alike, as in ALBERT, share a layer.
class Packer {
 public:
  Packer(const Settings& settings, Ort::ConstGraph graph);

  Verdict judge(const Product& product);

 private:
  /// 0 if they may be one or many.
  [[nodiscard]] std::int64_t usual_rows(const Product& product) const;

  using Numbers = std::string;  ///< Their bytes, since a NaN has no place in an order.
  using Key = std::tuple<std::string, bool, Numbers, Numbers, Numbers, float, std::int64_t>;

  Settings settings_;
  bool may_decode_;  ///< One token at a time.
  std::map<Key, Verdict> verdicts_;
};

}  // namespace sparseline::ort
