#include <algorithm>
#include <utility>

#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "kernels/cpu/sparse/sparse.hpp"

namespace sparseline::cpu::sparse {
namespace {

/// One output's edges within one pass.
struct EdgeList {
  std::int32_t pass;
  std::int32_t slot;
  std::span<const std::int32_t> inputs;
  std::span<const float> weights;
};

std::vector<EdgeList> cut_lists(const LayerPlan& layer, const Part& part, int pass_lines) {
  std::vector<EdgeList> lists;
  for (auto slot = std::max(part.first_slot, layer.first_loose()); slot < part.end_slot; ++slot) {
    auto inputs = layer.loose.indices(slot - layer.first_loose());
    auto weights = layer.loose.values(slot - layer.first_loose());
    if (inputs.empty()) lists.push_back({0, slot, {}, {}});
    while (!inputs.empty()) {
      const std::int32_t pass = inputs.front() / pass_lines;
      const auto count = std::ranges::lower_bound(inputs, (pass + 1) * pass_lines) - inputs.begin();
      lists.push_back({pass, slot, inputs.first(count), weights.first(count)});
      inputs = inputs.subspan(count);
      weights = weights.subspan(count);
    }
  }
  // Bundles of like length need little padding, and their loops end where the processor expects.
  std::ranges::stable_sort(lists, {}, [](const EdgeList& list) {
    return std::pair(list.pass, -std::ssize(list.inputs));
  });
  return lists;
}

/// A bundle that is short of outputs repeats its last one.
void add_bundle(std::span<const EdgeList> members, int pass_lines, Bundles& part) {
  Bundle bundle{{}, members[0].pass * pass_lines, static_cast<int>(members[0].inputs.size())};
  const std::size_t first = part.edges.size();
  part.edges.resize(first + bundle.length);
  for (std::size_t member = 0; member < kBundle; ++member) {
    const auto& [pass, slot, inputs, weights] = members[std::min(member, members.size() - 1)];
    bundle.slots[member] = slot;
    for (std::size_t k = 0; !inputs.empty() && first + k < part.edges.size(); ++k) {
      EdgeBundle& edges = part.edges[first + k];
      edges.inputs[member] = inputs[std::min(k, inputs.size() - 1)] - bundle.first_input;
      edges.weights[member] = k < weights.size() ? weights[k] : 0;
    }
  }
  part.bundles.push_back(bundle);
}

}  // namespace

Bundles bundle_outputs(const LayerPlan& layer, const Part& part, int pass_lines) {
  Bundles bundles;
  const auto lists = cut_lists(layer, part, pass_lines);
  for (std::span rest(lists); !rest.empty();) {
    // Empty outputs keep to themselves, so that no padding brings them a NaN.
    const auto is_alike = [&](const EdgeList& other) {
      return other.pass == rest[0].pass && other.inputs.empty() == rest[0].inputs.empty();
    };
    const auto members = rest.first(
        std::ranges::count_if(rest.first(std::min<std::size_t>(kBundle, rest.size())), is_alike));
    add_bundle(members, pass_lines, bundles);
    rest = rest.subspan(members.size());
  }
  return bundles;
}

SparseMatrix Packed::unpack() const {
  std::vector<RowBuilder> loose(layer.outputs - layer.first_loose());
  parallel_for(std::ssize(bundles), [&](std::int64_t part) {
    const EdgeBundle* edges = bundles[part].edges.data();
    for (const auto& [slots, first_input, length] : bundles[part].bundles) {
      for (int j = 0; j < kBundle && (j == 0 || slots[j] != slots[j - 1]); ++j) {
        for (const auto& [weights, inputs] : std::span(edges, length)) {
          loose[slots[j] - layer.first_loose()].add(first_input + inputs[j], weights[j]);
        }
      }
      edges += length;
    }
  });
  LayerPlan whole = layer;
  whole.loose =
      build_rows(std::ssize(loose), layer.inputs, [&](std::int64_t row, RowBuilder& builder) {
        const auto [inputs, weights] = std::move(loose[row]);
        for (std::size_t i = 0; i < inputs.size(); ++i) builder.add(inputs[i], weights[i]);
      });
  return whole.all_edges();
}

}  // namespace sparseline::cpu::sparse
