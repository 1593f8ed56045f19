#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lab/experiments/doubt.hpp"

namespace sparseline::lab {

/// In GB/s or GFLOP/s. NaN if it was not measured, as are all other numbers here.
struct Roof {
  std::string name;
  double rate;
  double spread = NAN;
  Doubt doubt = Doubt::none;
};

struct Roofs {
  std::vector<Roof> memory{};  ///< Fastest first.
  std::vector<Roof> compute{};

  [[nodiscard]] bool empty() const { return memory.empty() && compute.empty(); }
};

/// The level of a point that names none, which is the slowest memory.
inline constexpr std::string_view kMainMemory = "DRAM";

struct Intensity {
  std::string level;
  double flops_per_byte;
  double bytes = NAN;  ///< If they were counted.
};

/// One kernel.
struct Point {
  std::string name;
  double gflops = NAN;
  std::vector<Intensity> intensities{};
  double seconds = NAN;
  std::string precision{};  ///< Of most of its work, such as "FP64", if that is known.
  std::string series{};     ///< Points with the same one are drawn as one.
  double flops = NAN;       ///< If they were counted.
  Doubt doubt = Doubt::none;
};

struct Roofline {
  std::string machine{};
  Roofs roofs{};
  Roofs data_sheet{};
  std::vector<Point> points{};
  std::vector<std::string> notes{};
};

/// A kernel as a profiler counts it.
struct Counts {
  std::string name;
  double seconds = NAN;
  std::vector<std::pair<std::string, double>> flops{};  ///< By precision.
  std::vector<std::pair<std::string, double>> bytes{};  ///< By level.

  [[nodiscard]] Point point() const;
};

/// Null if that level has none.
const Roof* roof_of_level(const std::string& level, const std::vector<Roof>& memory);

/// What holds a point down.
struct Bound {
  double gflops = NAN;
  std::string roof{};
  Doubt doubt = Doubt::none;  ///< The gravest among the roofs that might have been the one.
};

/// Finds the bounds of many points, and searches the roofs once for each precision and level.
class Bounds {
 public:
  explicit Bounds(const Roofs& roofs) : roofs_(roofs) {}

  /// The least of its precision's highest roof, and of intensity x bandwidth at each of its levels.
  Bound of(const Point& point);

 private:
  const Roofs& roofs_;
  std::map<std::string, const Roof*> by_precision_;
  std::map<std::string, const Roof*> by_level_;
};

inline Bound bound_of(const Point& point, const Roofs& roofs) { return Bounds(roofs).of(point); }

/// Doubts each roof that lies clearly below one that should be lower, or below its own ladder.
void doubt_contradictions(Roofline& roofline);

/// The highest rate, or NaN.
double highest(const std::vector<Roof>& roofs);

}  // namespace sparseline::lab
