#pragma once

#include <string>
#include <vector>

#include "output/svg.hpp"

namespace sparseline {

/// Horizontal bars, of which the longest fills the room.
struct Bars {
  struct Bar {
    std::string name;
    double value;
    std::string remark{};  ///< After the value. A bar of NaN has only this.
    int colour = 0;
    std::pair<double, double> error{};  ///< The ends of an error bar, unless they are 0.
    std::string heading{};              ///< Of the bars from this one on.
  };

  std::string title;
  std::vector<Bar> bars{};
  double width = 760;
  std::string unit = "s";
  std::string axis{};  ///< With this title, a scale lies below the bars.
};

Drawing draw(const Bars& bars);

/// Counts in equal bins, from 1 to `last`.
struct Histogram {
  std::string x_title;
  std::string y_title;
  std::int64_t last;
  std::vector<std::int64_t> counts;
};

Drawing draw(const Histogram& histogram);

}  // namespace sparseline
