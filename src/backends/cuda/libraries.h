#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>
#include <vector>

namespace serried::cuda {

/// One of NVIDIA's libraries, which are loaded at run time so that no build depends on them.
class Library {
 public:
  /// Opens the first of `files` that the process has already loaded, or else the first that can be
  /// loaded. If there is none, throws an Error that suggests `remedy`.
  Library(const std::vector<std::string>& files, std::string_view remedy);

 protected:
  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
};

// CUDA's headers define some names as macros for versioned symbols, such as a name ending in _v2.
// The extra macro level expands such a name before it is turned into a string.
#define SERRIED_QUOTED(name) #name
#define SERRIED_FUNCTION(name) \
  decltype(::name)* const name = reinterpret_cast<decltype(::name)*>(symbol(SERRIED_QUOTED(name)))

struct DriverApi : Library {
  DriverApi() : Library({"libcuda.so.1"}, "install NVIDIA's driver") {}

  SERRIED_FUNCTION(cuInit);
  SERRIED_FUNCTION(cuGetErrorString);
  SERRIED_FUNCTION(cuDriverGetVersion);
  SERRIED_FUNCTION(cuDeviceGet);
  SERRIED_FUNCTION(cuDeviceGetAttribute);
  SERRIED_FUNCTION(cuDevicePrimaryCtxRetain);
  SERRIED_FUNCTION(cuCtxGetCurrent);
  SERRIED_FUNCTION(cuCtxPushCurrent);
  SERRIED_FUNCTION(cuCtxPopCurrent);
  SERRIED_FUNCTION(cuCtxSynchronize);
  SERRIED_FUNCTION(cuMemPoolCreate);
  SERRIED_FUNCTION(cuMemPoolSetAttribute);
  SERRIED_FUNCTION(cuMemAllocFromPoolAsync);
  SERRIED_FUNCTION(cuMemFreeAsync);
  SERRIED_FUNCTION(cuMemcpyHtoDAsync);
  SERRIED_FUNCTION(cuMemcpyDtoHAsync);
  SERRIED_FUNCTION(cuStreamSynchronize);
  SERRIED_FUNCTION(cuStreamIsCapturing);
  SERRIED_FUNCTION(cuModuleLoadData);
  SERRIED_FUNCTION(cuModuleUnload);
  SERRIED_FUNCTION(cuModuleGetFunction);
  SERRIED_FUNCTION(cuLaunchKernel);
};

struct Nvrtc : Library {
  /// Loads a version of NVRTC whose output the driver can run.
  explicit Nvrtc(const DriverApi& driver);

  SERRIED_FUNCTION(nvrtcGetErrorString);
  SERRIED_FUNCTION(nvrtcCreateProgram);
  SERRIED_FUNCTION(nvrtcDestroyProgram);
  SERRIED_FUNCTION(nvrtcCompileProgram);
  SERRIED_FUNCTION(nvrtcGetProgramLogSize);
  SERRIED_FUNCTION(nvrtcGetProgramLog);
  SERRIED_FUNCTION(nvrtcGetCUBINSize);
  SERRIED_FUNCTION(nvrtcGetCUBIN);
};

#undef SERRIED_FUNCTION
#undef SERRIED_QUOTED

}  // namespace serried::cuda
