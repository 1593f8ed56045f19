#pragma once

// Several drawings as one picture.

#include "output/svg.hpp"

namespace sparseline {

/// In rows of so many.
Drawing tiled(std::span<const Drawing> drawings, std::size_t columns);

/// In rows that make the whole about square, under the heading if there is one.
Drawing gallery(std::span<const Drawing> drawings, const std::string& heading);

/// The first few notes, in lines of that width. With none, it has no height.
Drawing caption_of(std::span<const std::string> notes, double width);

/// A line for each label and its text.
Drawing small_print(std::span<const std::pair<std::string, std::string>> facts, double width);

}  // namespace sparseline
