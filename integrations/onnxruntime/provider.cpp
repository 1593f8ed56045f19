#include "provider.hpp"

#include <malloc.h>

#include <future>

#include "kernel.hpp"
#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

thread_local std::string summary_of_thread;

}  // namespace

const std::string& last_summary() { return summary_of_thread; }

Provider::Provider(const Settings& settings, const OrtLogger* logger)
    : OrtEp{}, settings_(settings), logger_(logger) {
  summary_of_thread.clear();
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused_nodes, std::size_t count,
               OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->compile({fused_nodes, count}, kernels); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (std::exchange(has_seen_the_model_, graph.GetParentNode() == nullptr)) {
    summary_.forget_the_rest();
  }
  // Packing starts OpenMP's threads, and those end with the thread that started them.
  const auto groups = std::async(std::launch::async, [&] { return pack_products(graph); }).get();
  malloc_trim(0);  // Some layers were packed only to be judged.
  const OrtNodeFusionOptions options{kApiVersion, /*drop_constant_initializers=*/true};
  for (const std::vector<Node>& group : groups) {
    const std::vector<const OrtNode*> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                        nodes.size(), &options));
  }
  if (!has_seen_the_model_) return;
  summary_of_thread = summary_.text();
  ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, ("\n" + summary_of_thread).c_str());
}

std::vector<std::vector<Node>> Provider::pack_products(Ort::ConstGraph graph) {
  claims_.clear();
  Packer packer(settings_, graph);
  std::vector<std::vector<Node>> groups;
  std::set<std::size_t> claimed;
  for (const Node& node : graph.GetNodes()) {
    try {
      const std::optional<Product> product = product_at(node, claimed);
      if (!product) continue;
      const Verdict verdict = packer.judge(*product);
      summary_.add(node, &product->weight, verdict);
      if (!verdict.layer) continue;
      claims_.emplace(product->operands.result, Claim{*verdict.layer, product->operands});
      groups.push_back(product->nodes);
      for (const Node& member : product->nodes) claimed.insert(member.GetId());
    } catch (const InputError& error) {
      summary_.add(node, nullptr, {.why = error.what()});
    }
  }
  return groups;
}

void Provider::compile(std::span<const OrtNode*> fused_nodes, OrtNodeComputeInfo** kernels) {
  for (std::size_t i = 0; i < fused_nodes.size(); ++i) {
    const Node fused(fused_nodes[i]);
    const auto& [layer, operands] = claims_.at(output_of(fused).GetName());
    kernels[i] = new Kernel(layer, operands, fused);
  }
  summary_.keep_taken(fused_nodes.size());
  // By the time of this call the dense weights are freed, but the heap would keep their pages.
  kernels[0]->CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* {
    malloc_trim(0);
    return nullptr;
  };
}

}  // namespace sparseline::ort
