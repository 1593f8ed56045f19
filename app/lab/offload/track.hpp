#pragma once

#include <filesystem>

#include "lab/offload/problem.hpp"

namespace sparseline::lab {

struct RaceSettings {
  std::int64_t iterations = 10;
  std::int64_t start = 1;
  std::int64_t limit = 128;
  double sparsity = 0.9;
  bool search = false;
  Rule rule = Rule::script;
};

std::filesystem::path race_file(Routine routine, const Shape& shape,
                                const std::filesystem::path& folder);

/// Times problems in some modes, and checks each mode's result.
class Track {
 public:
  /// A side may be null if no mode needs it.
  Track(const RaceSettings& settings, std::vector<Mode> modes, Side* cpu, Side* gpu)
      : settings_(settings), modes_(std::move(modes)), cpu_(cpu), gpu_(gpu) {}

  /// Throws InputError if the shape's largest size does not fit.
  void require(Routine routine, const Shape& shape) const;

  [[nodiscard]] Problem problem_at(Routine routine, const Size& size) const;

  /// The seconds of all iterations in each of the modes. Throws WrongResult if any one is wrong.
  std::map<Mode, double> time(const Problem& problem);

  /// The same, but in a close race the modes take several turns each.
  std::map<Mode, double> decide(const Problem& problem);

  /// Writes GPU-BLOB's CSV file into the folder, a size at a time.
  Race run(Routine routine, const Shape& shape, const std::filesystem::path& folder);

 private:
  [[nodiscard]] Side& side_of(Mode mode) const { return mode == Mode::cpu ? *cpu_ : *gpu_; }

  RaceSettings settings_;
  std::vector<Mode> modes_;
  Side* cpu_;
  Side* gpu_;
  Matrices matrices_;
};

}  // namespace sparseline::lab
