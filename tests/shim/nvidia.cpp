// Stands in for NVIDIA's driver, with two devices whose memory is the host's. It refuses calls
// outside a context, and counts what the tests ask about. As it cannot run machine code, it takes
// each kernel's text from standard error, which must be a file, under SERRIED_DEBUG=gpu.

#include <cuda.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "machine.h"

struct CUmod_st {
  void* code;
  ptrdiff_t buffers;
};

namespace {

constexpr size_t kMostBytes = 1 << 28;
constexpr intptr_t kCapturedStream = 48;

std::array<char, 2> contexts;
thread_local std::vector<CUcontext> entered;

struct Counts {
  int64_t allocations;  // that are alive
  int64_t copied_bytes;
  int64_t last_device;
  CUstream last_stream;
  int64_t changes_of_stream;
} counts;

template <class Work>
CUresult on(CUstream stream, Work work) {
  // Only the first device's context may stay on a thread, below that of another device.
  const bool is_above_first =
      entered.size() == 2 && entered[0] == reinterpret_cast<CUcontext>(contexts.data());
  if (entered.size() != 1 && !is_above_first) return CUDA_ERROR_INVALID_CONTEXT;
  counts.last_device = reinterpret_cast<char*>(entered.back()) - contexts.data();
  counts.changes_of_stream += std::exchange(counts.last_stream, stream) != stream ? 1 : 0;
  work();
  return CUDA_SUCCESS;
}

template <class T>
CUresult give(T* result, std::type_identity_t<T> value) {
  *result = value;
  return CUDA_SUCCESS;
}

std::string last_kernel() {
  std::string log;
  std::getline(std::ifstream("/proc/self/fd/2"), log, '\0');
  constexpr std::string_view kTitle = "== kernel\n";
  return log.substr(log.rfind(kTitle) + kTitle.size());
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
extern "C" {

const Counts* nvidia_counts() { return &counts; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
// NVRTC asks for this.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused");
}
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return give(status, std::bit_cast<intptr_t>(stream) == kCapturedStream
                          ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                          : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuDeviceGet(CUdevice* device, int index) {
  return index < std::ssize(contexts) ? give(device, index) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice) {
  return give(value, name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, reinterpret_cast<CUcontext>(&contexts.at(device)));
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, entered.empty() ? nullptr : entered.back());
}
CUresult cuCtxPushCurrent(CUcontext context) {
  entered.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = entered.back();
  entered.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  return on(counts.last_stream, [] {});
}

CUresult cuMemPoolCreate(CUmemoryPool*, const CUmemPoolProps*) { return CUDA_SUCCESS; }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* memory, size_t bytes, CUmemoryPool, CUstream stream) {
  if (bytes > kMostBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  return on(stream, [&] {
    *memory = std::bit_cast<CUdeviceptr>(std::memset(new char[bytes], -1, bytes));
    ++counts.allocations;
  });
}
CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream stream) {
  return on(stream, [&] {
    delete[] std::bit_cast<char*>(memory);
    --counts.allocations;
  });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  counts.copied_bytes += static_cast<int64_t>(bytes);
  return on(stream, [&] { std::memcpy(std::bit_cast<void*>(to), from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  counts.copied_bytes += static_cast<int64_t>(bytes);
  return on(stream, [&] { std::memcpy(to, std::bit_cast<void*>(from), bytes); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return on(stream, [] {});
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (std::memcmp(image, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  const std::string text = last_kernel();
  const size_t start = text.find(" run(");
  const auto buffers = std::ranges::count(text.substr(start, text.find(')', start) - start), '*');
  return on(counts.last_stream, [&] {
    *module = new CUmod_st{serried::shim::shim_compile(text.c_str(), true), buffers};
  });
}
CUresult cuModuleUnload(CUmodule module) {
  return on(counts.last_stream, [&] { delete module; });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return give(function, reinterpret_cast<CUfunction>(module));
}
CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned, CUstream stream, void** parameters, void**) {
  const auto& [code, count] = *reinterpret_cast<CUmodule>(function);
  std::vector<void*> buffers;
  for (void* parameter : std::span(parameters, count))
    buffers.push_back(*static_cast<void**>(parameter));
  return on(stream, [&] {
    serried::shim::shim_launch(code, groups, static_cast<int>(threads), buffers.data(),
                               parameters[count]);
  });
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
