#pragma once

// As much of ONNX's messages as a chain of layers needs. All views point into the file.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/limits.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::io::onnx {

using Shape = std::vector<std::int64_t>;

inline constexpr std::size_t kMaxRank = 32;

/// For a constant that a model computes from smaller ones.
inline constexpr std::int64_t kMaxComputedValues = 2 * kMaxWidth;

enum class DataType : std::uint8_t {
  other = 0,
  f32 = 1,
  u8 = 2,
  i8 = 3,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  bf16 = 16,
};

DataType data_type(std::int64_t number);
bool is_real(DataType type);

/// A TensorProto or a SparseTensorProto, which is decoded only if it is used.
struct Stored {
  std::string_view message{};
  bool sparse = false;
};

struct Attribute {
  std::vector<double> reals{};  ///< One number is a list of one.
  std::vector<std::int64_t> integers{};
  std::string_view text{};
  std::optional<Stored> tensor{};
};

struct Node {
  std::string_view name{};
  std::string_view domain{};  ///< Empty for ONNX's own.
  std::string_view type{};
  std::vector<std::string_view> inputs{};
  std::vector<std::string_view> outputs{};
  std::map<std::string_view, Attribute> attributes{};

  /// Empty if it is absent.
  [[nodiscard]] const Attribute& attribute(std::string_view key) const;
  [[nodiscard]] double real(std::string_view key, double usual) const;
  [[nodiscard]] std::int64_t integer(std::string_view key, std::int64_t usual) const;

  /// Empty if it is left out.
  [[nodiscard]] std::string_view input(std::size_t number) const {
    return number < inputs.size() ? inputs[number] : "";
  }
};

/// An input or an output of the graph.
struct Port {
  std::string_view name;
  DataType type = DataType::other;
  std::optional<Shape> shape{};  ///< A size that is not fixed is 0.
};

struct Graph {
  std::int64_t opset = 0;
  std::vector<Node> nodes;
  std::map<std::string_view, Stored> initializers;
  std::vector<Port> inputs;  ///< Old models list their initializers here too.
  std::vector<Port> outputs;
};

Graph parse_model(std::string_view bytes);

/// The value of a constant.
struct Values {
  Shape shape{};
  std::vector<double> dense{};
  std::optional<SparseMatrix> matrix{};  ///< In place of those. Its columns are the last dimension.
  bool integral = false;
  bool from_shape = false;  ///< It depends on a size that the model leaves open.
};

/// External data must lie within the folder of `model`, or of the file that it links to. The result
/// is a matrix if the tensor is sparse or `as_matrix` is set.
Values decode(const Stored& tensor, const std::filesystem::path& model, bool as_matrix);

}  // namespace sparseline::io::onnx
