#pragma once

#include <initializer_list>
#include <string>

namespace sparseline::device {

/// A large library that is loaded on first use, so that the program starts fast and without it.
/// It stays loaded, because its threads may outlive any call.
class SharedLibrary {
 public:
  /// Tries the file names in turn. Throws SystemError if none loads.
  explicit SharedLibrary(std::initializer_list<std::string> names);

  template <class T>
  [[nodiscard]] T* find(const char* symbol) const {
    return reinterpret_cast<T*>(address(symbol));
  }

 private:
  [[nodiscard]] void* address(const char* symbol) const;

  void* handle_ = nullptr;
};

}  // namespace sparseline::device

/// The function or variable `symbol` of a library, with the type that its header declares.
#define SPARSELINE_FIND(library, symbol) ((library).find<decltype(symbol)>(#symbol))
