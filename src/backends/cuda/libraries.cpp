#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include "core/error.h"

namespace serried::cuda {

Library::Library(std::initializer_list<const char*> files, std::string_view remedy) {
  for (const char* file : files) {
    handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
  }
  throw Error(
      fmt::format("the cuda back end needs {}: {}\n  {}", *files.begin(), remedy, dlerror()));
}

void* Library::symbol(const char* name) const {
  void* const found = dlsym(handle_, name);
  if (found == nullptr) throw Error(fmt::format("CUDA is too old, and has no {}", name));
  return found;
}

}  // namespace serried::cuda
