#pragma once

#include <functional>

#include "chain/tuning.hpp"
#include "lab/experiments/doubt.hpp"
#include "tune/contender.hpp"
#include "tune/groups.hpp"

namespace sparseline::tune {

struct TuneSettings {
  double seconds = 30;
  bool exhaustive = false;  ///< Times every candidate in full, however long that takes.
  bool fresh = false;       ///< Forgets earlier trials.
  bool portable = false;
  Calls calls = Calls::sparse;
};

/// The search within one group.
struct Progression {
  Group group;
  std::vector<std::string> candidates{};  ///< Their settings, likely winners first.
  Tuning::Trials trials{};
};

struct Trial {
  const Progression& search;
  std::string settings;
  std::optional<double> seconds;  ///< Unless it failed.
  double share_done;
};

struct Outcome {
  std::string device_name;
  std::filesystem::path file;
  std::vector<Progression> searches;
  double untuned_seconds;
  double tuned_seconds;
  bool in_use;
  std::string verdict;
  lab::Doubt doubt = lab::Doubt::none;  ///< With one, the plan in use is as it was.
};

/// In words that agree with the two times, where the tuned plan has challenged the untuned one.
std::string verdict_of(const Duel& tuned);

/// Searches the kernel space on the options' device, and goes on from where an earlier search in
/// the cache stopped. Runs use its result only once that has beaten the untuned plan on the whole
/// network, with the same categories.
Outcome tune(const Network& network, const SparseMatrix& input, const EngineOptions& options,
             const TuneSettings& settings, const std::function<void(const Trial&)>& report);

}  // namespace sparseline::tune
