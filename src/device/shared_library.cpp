#include "device/shared_library.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"

namespace sparseline::device {

SharedLibrary::SharedLibrary(std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
  }
  fail<SystemError>("{} is not installed", *names.begin());
}

void* SharedLibrary::address(const char* symbol) const {
  void* const found = dlsym(handle_, symbol);
  if (found == nullptr) fail<SystemError>("the installed library has no {}", symbol);
  return found;
}

}  // namespace sparseline::device
