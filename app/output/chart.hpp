#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "output/svg.hpp"

namespace sparseline {

enum class Mark : std::uint8_t { none, circle, square, triangle, diamond, cross };

using Range = std::pair<double, double>;

struct Spot {
  double x;
  double y;
  Mark mark = Mark::none;
  std::string label{};   ///< A few characters beside it.
  bool doubted = false;  ///< Its mark is hollow.
  Range error{};         ///< The ends of a bar along y, unless they are 0.
};

struct Series {
  std::string name;  ///< In the legend, unless empty.
  std::vector<Spot> spots{};
  enum class Line : std::uint8_t { none, solid, dashed } line = Line::solid;
  int colour = 0;  ///< A place in the palette, or -1 for grey.
  Mark legend_mark = Mark::none;
  bool named_along = false;  ///< It is a straight line, with its name on it and not in the legend.
  int number = 0;            ///< If given, it stands before the name in the legend.
};

struct Axis {
  std::string title;
  std::string unit{};            ///< If given, ticks carry it with a prefix, such as "10 MB".
  bool whole = false;            ///< It counts, so it has no ticks below 1.
  std::optional<Range> range{};  ///< Without one, it fits the spots.
  std::vector<double> ticks{};   ///< Ascending, in place of round numbers.
};

/// Both axes are logarithmic. A spot that is missing or not positive is left out.
struct Chart {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series{};
  double width = 760;
  /// With the legend, which lies below. If that leaves the plot too little, the chart grows.
  /// Without a height, the plot has a fixed shape.
  double height = 0;
};

Drawing draw(Chart chart);

}  // namespace sparseline
