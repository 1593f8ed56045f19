#include "chain/cpu/step_feed.hpp"

#include "chain/cpu/activated.hpp"
#include "select/select.hpp"

namespace sparseline::cpu {

std::vector<Step> pack_steps(std::vector<LayerPlan> plans, int first_layer, const Model& model) {
  std::vector<Step> steps(plans.size());
  parallel_for(std::ssize(plans), [&](std::int64_t i) {
    const Problem problem{pattern_of(plans[i]),
                          std::max<std::int64_t>(1, model.rows),
                          model.target,
                          model.choices.at(first_layer + i),
                          false,
                          model.cold};
    const Activation activation = plans[i].activation;
    const auto kernel = with_activation(choose(problem).family->pack(problem, std::move(plans[i])),
                                        activation, model.target);
    steps[i] = {kernel->outline, kernel};
  });
  return steps;
}

std::span<const Step> StepFeed::steps(int first, int end) {
  if (first < model_.preloaded) {
    return std::span(model_.steps).subspan(first, std::min(end, model_.preloaded) - first);
  }
  if (first < shard_first_ || first >= shard_first_ + std::ssize(shard_)) plan_shard(first);
  const auto rest = std::span(shard_).subspan(first - shard_first_);
  return rest.first(std::min<std::size_t>(rest.size(), end - first));
}

void StepFeed::plan_shard(int first) {
  const std::span layers(model_.layers);
  const bool follows = !shard_.empty() && first == shard_first_ + std::ssize(shard_);
  shard_.clear();
  if (!follows) {
    // The slots that a layer writes depend on that layer alone.
    planner_ = Planner({});
    if (first > 0) planner_.plan(layers.subspan(first - 1, 1));
  }
  shard_first_ = first;
  shard_ = pack_steps(planner_.plan(first_range(layers.subspan(first), model_.shard_edges)), first,
                      model_);
}

}  // namespace sparseline::cpu
