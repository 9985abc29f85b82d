#include "backends/selection.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "backends/llvm/jit.h"
#include "core/error.h"

namespace serried {
namespace {

/// From a module that lies beside this library. It falls back on llvm.
Backend loaded(std::string_view name, std::string_view remedy) {
  Dl_info self;
  invariant(dladdr(reinterpret_cast<void*>(&loaded), &self) != 0, "the library has no file");
  const auto path = std::filesystem::absolute(self.dli_fname)
                        .replace_filename(fmt::format("serried_{}.so", name));
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* const description = module != nullptr ? dlsym(module, "kSerriedBackend") : nullptr;
  if (description == nullptr)
    throw Error(fmt::format("the {} back end is not installed: {}\n  {}", name, remedy, dlerror()));
  Backend backend = *static_cast<const Backend*>(description);
  backend.fallback = &cpu::kBackend;
  return backend;
}

}  // namespace

const Backend& backend_named(std::string_view name) {
  const char* const setting = name.empty() ? std::getenv("SERRIED_CODEGEN") : nullptr;
  if (setting != nullptr) name = setting;
  if (name.empty() || name == cpu::kBackend.name) return cpu::kBackend;
  if (name == kInterpreter.name) return kInterpreter;
  if (name == "halide") {
    static const Backend halide = loaded(name, "run `pip install 'serried[halide]'`");
    return halide;
  }
  throw Error(fmt::format("{} must be 'llvm', 'halide' or 'interpreter', not '{}'",
                          setting != nullptr ? "SERRIED_CODEGEN" : "codegen", name));
}

}  // namespace serried
