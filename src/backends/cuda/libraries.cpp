#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include "core/error.h"

namespace serried::cuda {

namespace {

std::vector<std::string> compilers_for(const DriverApi& driver) {
  int version = 0;
  driver.cuDriverGetVersion(&version);
  if (version < 13000) return {"libnvrtc.so.12"};
  return {"libnvrtc.so.13", "libnvrtc.so.12"};
}

}  // namespace

Nvrtc::Nvrtc(const DriverApi& driver)
    : Library(compilers_for(driver), "install NVRTC, or import a CUDA build of PyTorch first") {}

Library::Library(const std::vector<std::string>& files, std::string_view remedy) {
  for (const int flags : {RTLD_NOLOAD, 0}) {
    for (const std::string& file : files) {
      handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
      if (handle_ != nullptr) return;
    }
  }
  throw Error(fmt::format("the cuda back end needs {}: {}\n  {}", files[0], remedy, dlerror()));
}

void* Library::symbol(const char* name) const {
  void* const found = dlsym(handle_, name);
  if (found == nullptr) throw Error(fmt::format("CUDA is too old, and has no {}", name));
  return found;
}

}  // namespace serried::cuda
