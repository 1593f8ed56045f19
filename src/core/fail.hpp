#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "sparseline/error.hpp"

namespace sparseline {

template <class Kind = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

/// Why the last system call failed.
inline std::string last_error() { return std::generic_category().message(errno); }

/// Runs `action`, and says where any input error that it throws was found.
template <class Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace sparseline
