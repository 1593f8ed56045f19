#pragma once

// The JSON of `bench` as a list of measurements, which tables and charts are made from.

#include <span>
#include <string_view>

#include "lab/experiments/doubt.hpp"
#include "output/chart.hpp"
#include "output/sheet.hpp"

namespace sparseline::report {

/// One engine on one case.
struct Measurement {
  std::string work;       ///< The network and the input, in words.
  std::string work_hash;  ///< Tells apart those that the words do not.
  std::string hardware;   ///< The device, without its threads.
  std::string engine;
  bool on_cpu = false;
  std::int64_t ranks = 1;
  std::int64_t threads = 1;  ///< Of each rank.
  double seconds = NAN;
  double rate = NAN;    ///< Edges a second. NaN if the engine was skipped or wrong.
  Range rate_error{};   ///< The rates at the quartiles of the time.
  std::string verdict;  ///< The check of its answer, or why it was skipped.
  lab::Doubt doubt = lab::Doubt::none;
  std::vector<Cell> row;  ///< Of the full table.

  /// Such as "sparseline, 2 ranks x 4 threads".
  [[nodiscard]] std::string label() const;
};

/// Throws InputError if the text is not what `bench --json` prints.
std::vector<Measurement> read_measurements(std::string_view json);

/// Every figure with its origin, a short table for the terminal, and the doubts.
Findings findings_of(std::span<const Measurement> measurements);

}  // namespace sparseline::report
