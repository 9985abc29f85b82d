#include "backends/selection.h"

#include <dlfcn.h>

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "backends/gpu/backend.h"
#include "backends/llvm/jit.h"
#include "core/error.h"
#include "runtime/mutex.h"

namespace serried {
namespace {

const std::map<std::string_view, std::string_view> kHowToInstall{
    {"cuda", "build Serried where CMake finds cuda.h and nvrtc.h"},
    {"metal", "it runs only under PyTorch, so import serried.torch"},
    {"halide", "run `pip install 'serried[halide]'`"},
    {"opencl", "install an OpenCL driver, such as Debian's pocl-opencl-icd"},
};

/// The path of a back end's module, which is installed in the same folder as this library.
std::filesystem::path module_of(std::string_view name) {
  Dl_info self;
  invariant(dladdr(reinterpret_cast<void*>(&module_of), &self) != 0, "the library has no file");
  return std::filesystem::absolute(self.dli_fname)
      .replace_filename(fmt::format("serried_{}.so", name));
}

bool has_module(std::string_view name) {
  const bool is_word =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string_view::npos;
  std::error_code no_such_path;
  return kHowToInstall.contains(name) ||
         (is_word && std::filesystem::exists(module_of(name), no_such_path));
}

/// Loads a module. It exports either a GPU driver, or a CPU back end, whose fallback is then llvm.
Backend loaded(std::string_view full_name, std::string_view name, int index) {
  void* const module = dlopen(module_of(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    const std::string cause = dlerror();
    throw Error(fmt::format("the {} back end is not installed: {}\n  {}", name,
                            kHowToInstall.contains(name) ? kHowToInstall.at(name) : "", cause));
  }
  if (void* const open = dlsym(module, "serried_open_device"))
    return gpu::backend_on(*reinterpret_cast<gpu::Device* (*)(int)>(open)(index), full_name);
  if (name != full_name) throw Error(fmt::format("the {} back end has no devices to number", name));
  const void* const description = dlsym(module, "kSerriedBackend");
  invariant(description != nullptr, "a module holds no back end");
  Backend backend = *static_cast<const Backend*>(description);
  backend.fallback = &cpu::kBackend;
  return backend;
}

struct Known {
  Mutex mutex;
  std::map<std::string, std::optional<Backend>> backends;
};

// The table is never destroyed, because other threads may still use a back end when the process
// exits.
Known& known() {
  static auto* const instance = new Known;
  return *instance;
}

}  // namespace

const Backend& backend_named(std::string_view name) {
  const char* const setting = name.empty() ? std::getenv("SERRIED_CODEGEN") : nullptr;
  if (setting != nullptr) name = setting;
  if (name.empty() || name == cpu::kBackend.name) return cpu::kBackend;
  if (name == kInterpreter.name) return kInterpreter;
  const size_t colon = name.find(':');
  const std::string_view kind = name.substr(0, colon);
  const std::string_view number = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  uint16_t index = 0;
  const auto [end, status] = std::from_chars(number.begin(), number.end(), index);
  if (!has_module(kind) || status != std::errc() || end != number.end()) {
    throw Error(fmt::format(
        "{} must be 'llvm', 'halide', 'opencl', 'cuda', 'metal' or 'interpreter', not '{}'",
        setting != nullptr ? "SERRIED_CODEGEN" : "codegen", name));
  }
  const std::scoped_lock lock(known().mutex);
  auto& [own_name, backend] =
      *known().backends.try_emplace(std::string(index == 0 ? kind : name)).first;
  if (!backend) backend = loaded(own_name, kind, index);
  return *backend;
}

void add_backend(const std::string& name, gpu::Device& device) {
  const std::scoped_lock lock(known().mutex);
  auto& [own_name, backend] = *known().backends.try_emplace(name).first;
  if (!backend) backend = gpu::backend_on(device, own_name);
}

}  // namespace serried
