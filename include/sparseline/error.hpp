#pragma once

#include <stdexcept>

namespace sparseline {

/// The base of everything that the library throws, apart from std::bad_alloc.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, matrix or option is wrong. For a file, what() reads "FILE:LINE: cause".
class InputError : public Error {
 public:
  using Error::Error;
};

/// The device or the operating system failed, or lacks what was asked of it.
class SystemError : public Error {
 public:
  using Error::Error;
};

}  // namespace sparseline
