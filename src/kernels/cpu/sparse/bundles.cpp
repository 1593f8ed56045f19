#include <algorithm>
#include <numeric>
#include <utility>

#include "core/element.hpp"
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

template <ElementType kType>
void add_bundle(std::span<const EdgeList> members, int pass_lines, std::vector<Bundle>& bundles,
                Edges<kType>& all) {
  Bundle bundle{{}, members[0].pass * pass_lines, static_cast<int>(members[0].inputs.size())};
  const std::size_t first = all.size();
  all.resize(first + bundle.length);
  for (std::size_t member = 0; member < kBundle; ++member) {
    // A bundle that is short of outputs repeats its last one.
    const auto& [pass, slot, inputs, weights] = members[std::min(member, members.size() - 1)];
    bundle.slots[member] = slot;
    for (std::size_t k = 0; !inputs.empty() && first + k < all.size(); ++k) {
      EdgeBundle<kType>& edges = all[first + k];
      edges.inputs[member] = inputs[std::min(k, inputs.size() - 1)] - bundle.first_input;
      if (k >= weights.size()) continue;
      if constexpr (kType == ElementType::fp32) {
        edges.weights[member] = weights[k];
      } else {
        edges.weights[member] = to_bits(weights[k], kType);
      }
    }
  }
  bundles.push_back(bundle);
}

template <ElementType kType>
Bundles bundle_lists(std::span<const EdgeList> rest, int pass_lines) {
  std::vector<Bundle> bundles;
  std::array<Edges<kType>, kStreams> streams;
  while (!rest.empty()) {
    // Empty outputs keep to themselves, so that no padding brings them a NaN.
    const auto is_alike = [&](const EdgeList& other) {
      return other.pass == rest[0].pass && other.inputs.empty() == rest[0].inputs.empty();
    };
    const auto members = rest.first(
        std::ranges::count_if(rest.first(std::min<std::size_t>(kBundle, rest.size())), is_alike));
    add_bundle(members, pass_lines, bundles, streams[bundles.size() % kStreams]);
    rest = rest.subspan(members.size());
  }
  bundles.shrink_to_fit();
  std::array<std::size_t, kStreams> starts{};
  Edges<kType> edges;
  edges.reserve(std::transform_reduce(streams.begin(), streams.end(), std::size_t{0}, std::plus(),
                                      std::ranges::size));
  for (int i = 0; i < kStreams; ++i) {
    starts[i] = edges.size();
    edges.insert(edges.end(), streams[i].begin(), streams[i].end());
  }
  return {std::move(bundles), std::move(edges), starts};
}

/// Adds each edge to the row of its loose output.
template <ElementType kType>
void unbundle(const Bundles& part, const Edges<kType>& all, std::int32_t first_loose,
              std::span<RowBuilder> loose) {
  auto next = part.stream_starts;
  for (std::size_t i = 0; i < part.bundles.size(); ++i) {
    const auto& [slots, first_input, length] = part.bundles[i];
    for (int j = 0; j < kBundle && (j == 0 || slots[j] != slots[j - 1]); ++j) {
      for (const auto& step : std::span(all).subspan(next[i % kStreams], length)) {
        loose[slots[j] - first_loose].add(first_input + step.inputs[j], step.weight(j));
      }
    }
    next[i % kStreams] += length;
  }
}

}  // namespace

std::size_t Bundles::bytes() const {
  return std::span(bundles).size_bytes() +
         std::visit([](const auto& all) { return std::span(all).size_bytes(); }, edges);
}

Bundles bundle_outputs(const LayerPlan& layer, const Part& part, int pass_lines, ElementType type) {
  const auto lists = cut_lists(layer, part, pass_lines);
  if (type == ElementType::fp32) return bundle_lists<ElementType::fp32>(lists, pass_lines);
  return type == ElementType::fp16 ? bundle_lists<ElementType::fp16>(lists, pass_lines)
                                   : bundle_lists<ElementType::bf16>(lists, pass_lines);
}

SparseMatrix Packed::unpack() const {
  std::vector<RowBuilder> loose(layer.outputs - layer.first_loose());
  parallel_for(std::ssize(bundles), [&](std::int64_t part) {
    std::visit(
        [&](const auto& edges) { unbundle(bundles[part], edges, layer.first_loose(), loose); },
        bundles[part].edges);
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
