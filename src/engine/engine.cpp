#include "sparseline/engine.hpp"

#include "engine/runner.hpp"

namespace sparseline {

struct Engine::State : Runner {
  using Runner::Runner;
};

Engine::Engine(const Network& network, const EngineOptions& options)
    : state_(std::make_unique<State>(network, options)) {}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Result Engine::run(const SparseMatrix& input) {
  state_->upload(input);
  state_->infer();
  return state_->result();
}

std::string Engine::device_name() const { return state_->device_name(); }

}  // namespace sparseline
