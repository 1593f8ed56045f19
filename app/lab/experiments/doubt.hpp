#pragma once

#include <cstdint>
#include <string>

#include "measure/core_watch.hpp"
#include "output/sheet.hpp"

namespace sparseline::lab {

/// Why a figure cannot be trusted. The later ones are the graver.
enum class Doubt : std::uint8_t { none, unsteady, contradicted, busy };

/// One word for tables and files.
std::string name_of(Doubt doubt);
Doubt doubt_named(std::string_view name);

/// The word, or nothing.
Cell cell_of(Doubt doubt);

/// What a note says of such figures.
std::string warning_of(Doubt doubt);

struct Timed : measure::Timing {
  Doubt doubt = Doubt::none;
};

Timed judged(const measure::Timing& timing, bool lost_cores);

}  // namespace sparseline::lab
