#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/layers/arena.hpp"
#include "chain/choices.hpp"

namespace sparseline::bench {

struct Entrant {
  std::string name;
  bool bf16 = false;  ///< If so it is shown beside the others, and is no rival in fp32.
  std::string way{};  ///< Sparseline's kernel, or the library's fastest way.
  std::optional<std::string> skipped{};
  measure::Timing timing{};
  bool right = true;
  std::optional<std::size_t> bytes{};       ///< Of the weights that it holds.
  std::optional<double> bandwidth_share{};  ///< Those in its time, over the data sheet's bandwidth.
};

struct LinearRules {
  bool cold;  ///< All weights come from memory.
  int hint;   ///< LinearOptions::rows.
  sparseline::Settings settings{};
};

/// One layer on one seeded input of dense rows.
class Contest {
 public:
  /// Another type than fp32 is for run_linear().
  Contest(const SparseMatrix& weights, int rows, Device device,
          ElementType type = ElementType::fp32);

  /// Times Sparseline and then, if asked, each library at its best. Every result is checked.
  /// `strict_fp32` keeps all of them to FMA.
  std::vector<Entrant> run(const Choices& choices, bool with_libraries, bool strict_fp32 = false);

  /// On the CPU, with a Linear as Sparseline.
  std::vector<Entrant> run_linear(const LinearRules& rules, bool with_libraries);

  [[nodiscard]] const std::string& device_name() const { return device_name_; }
  [[nodiscard]] double predicted_seconds() const { return predicted_seconds_; }

 private:
  /// `offered` gives a library's ways. If it is empty, Sparseline runs alone.
  std::vector<Entrant> race(Way own,
                            const std::function<std::vector<Way>(const Library&)>& offered);

  bool is_right(const Way& way, bool bf16);
  [[nodiscard]] Way fastest(std::vector<Way> ways) const;

  Network network_;
  Device device_;
  std::vector<float> input_;
  std::unique_ptr<Arena> arena_;
  std::string device_name_;
  double predicted_seconds_ = 0;
};

}  // namespace sparseline::bench
