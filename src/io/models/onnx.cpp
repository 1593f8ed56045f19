// Follows the rows through an ONNX graph, from its input to its output.

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/interrupt.hpp"
#include "core/warning.hpp"
#include "io/fields.hpp"
#include "io/models/models.hpp"
#include "io/models/onnx_operators.hpp"
#include "io/snapshot.hpp"

namespace sparseline::io {
namespace onnx {
namespace {

std::string node_name(const Node& node) {
  return shown(node.name.empty() ? node.outputs.at(0) : node.name);
}

/// A classifier has its labels beside its probabilities.
std::string_view main_output(std::vector<Port> outputs) {
  const auto is_label = [](const Port& port) {
    return port.type == DataType::i64 || port.type == DataType::i32 ||
           port.type == DataType::string;
  };
  if (!std::ranges::all_of(outputs, is_label)) std::erase_if(outputs, is_label);
  if (outputs.size() != 1) fail("it has {} outputs", outputs.size());
  return outputs[0].name;
}

Port only_input(const Graph& graph) {
  auto inputs = graph.inputs;
  std::erase_if(inputs, [&](const Port& port) { return graph.initializers.contains(port.name); });
  if (inputs.size() != 1) fail("it has {} inputs", inputs.size());
  return inputs[0];
}

/// The nodes that the output needs, in order.
std::vector<Node> needed_nodes(std::vector<Node> nodes, std::string_view output) {
  // ONNX Runtime takes a Constant after its use, so some writers put it there.
  std::ranges::stable_partition(nodes, [](const Node& node) { return node.inputs.empty(); });
  std::set needed{output};
  std::vector<Node> kept;
  for (; !nodes.empty(); nodes.pop_back()) {
    Node& node = nodes.back();
    const auto is_needed = [&](auto name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    if (!Operators::supports(node) && !Constants::can_fold(node)) {
      const std::string type =
          fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type);
      fail("the operator {} (node {}) is not supported", shown(type), node_name(node));
    }
    needed.insert(node.inputs.begin(), node.inputs.end());
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  return kept;
}

/// The inputs whose values it reads, and not just their shape or type.
std::span<const std::string_view> values_read(const Node& node) {
  const std::span inputs(node.inputs);
  if (node.type == "Shape") return {};
  return node.type == "CastLike" && !inputs.empty() ? inputs.first(1) : inputs;
}

class GraphWalker {
 public:
  GraphWalker(Graph graph, std::filesystem::path path)
      : input_(only_input(graph)),
        output_(main_output(graph.outputs)),
        nodes_(needed_nodes(std::move(graph.nodes), output_)),
        constants_(graph, std::move(path)),
        operators_(constants_, input_, graph.opset) {}

  Model walk() {
    for (const Node& node : nodes_) {
      for (const std::string_view name : node.inputs) ++uses_[name];
      for (const std::string_view name : values_read(node)) ++reads_[name];
    }
    arrive_at(input_.name);
    for (const Node& node : nodes_) {
      poll_interrupt();
      within(fmt::format("{} node {}", node.type, node_name(node)), [&] { visit(node); });
      for (const std::string_view name : node.inputs) {
        if (--uses_[name] == 0) constants_.forget(name);
      }
    }
    if (last_ != output_ || formula_) fail("its output is not the end of its chain");
    Model model = operators_.finish();
    if (input_.type == DataType::f64) {
      warn(
          "the model computes in fp64, but is run in fp32; check that it does not need the digits");
    }
    return model;
  }

 private:
  void arrive_at(std::string_view name) {
    if (constants_.contains(name) || !rows_.try_emplace(name, operators_.rows()).second)
      fail("two tensors have the name {}", shown(name));
    last_ = name;
    unread_ += reads_[name];
  }

  void visit(const Node& node) {
    const auto inputs = values_read(node);
    const auto is_rows = [&](std::string_view name) { return rows_.contains(name); };
    const auto data = std::ranges::find_if(inputs, is_rows);
    if (data == inputs.end()) {
      fold(node);
      return;
    }
    // Where the rows fork, only a formula can join them again.
    if (!formula_ && unread_ > 1) formula_.emplace(last_);
    unread_ -= std::ranges::count_if(inputs, is_rows);
    if (formula_) {
      extend_formula(node, *formula_);
    } else if (Operators::supports(node)) {
      operators_.apply(node, data - inputs.begin());
    } else {
      fail("it is supported only on constants");
    }
    // This one has its labels first.
    arrive_at(node.type == "LinearClassifier" ? node.outputs.back() : node.outputs.front());
  }

  void fold(const Node& node) {
    if (node.type == "Shape" && rows_.contains(node.input(0))) {
      const RowShape& rows = rows_.at(node.input(0));
      constants_.fold_shape(node, rows.sizes(), rows.open_sizes());
    } else if (Constants::can_fold(node)) {
      constants_.fold(node);
    } else {
      fail("the rows do not go through it");
    }
  }

  void extend_formula(const Node& node, Formula& formula) {
    const auto match = [&](std::string_view name) {
      const auto found = formula.match(name);
      if (!found) fail("it joins branches that are no known activation");
      return *found;
    };
    if (node.type == "Concat" && unread_ == 0 && operators_.rows().width() == 1) {
      std::vector<Formula::Match> columns;
      for (const std::string_view name : node.inputs) columns.push_back(match(name));
      operators_.spread(node, columns);
    } else if (!formula.add(node, constants_)) {
      fail("it lies on one of several branches");
    } else if (unread_ == 0) {
      operators_.apply(match(node.outputs.front()));
    }
    if (unread_ == 0) formula_.reset();
  }

  Port input_;
  std::string_view output_;
  std::vector<Node> nodes_;
  Constants constants_;
  Operators operators_;
  std::map<std::string_view, std::int64_t> uses_;   ///< That are still to come.
  std::map<std::string_view, std::int64_t> reads_;  ///< Of each tensor's values.
  std::map<std::string_view, RowShape> rows_;       ///< The tensors that depend on the input.
  std::string_view last_;                           ///< Of those.
  std::int64_t unread_ = 0;                         ///< The reads of those that are still to come.
  std::optional<Formula> formula_;
};

}  // namespace
}  // namespace onnx

Model read_onnx(const std::filesystem::path& path) {
  const Snapshot file(path);
  onnx::Graph graph = onnx::parse_model(file.read_text(file.bytes()));
  try {
    return onnx::GraphWalker(std::move(graph), absolute(path)).walk();
  } catch (const onnx::UnreadableTensor& error) {
    fail("{}", error.what());
  } catch (const InputError& error) {
    fail(
        "{}. A model that is not one chain of layers runs in ONNX Runtime, with "
        "sparseline.onnx.session(path) in Python",
        error.what());
  }
}

}  // namespace sparseline::io
