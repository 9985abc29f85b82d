// The CUDA driver of the GPU back end.

#include <unistd.h>

#include <array>
#include <bit>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/cuda/libraries.h"
#include "backends/gpu/device.h"
#include "core/error.h"
#include "serried/export.h"

namespace serried::cuda {
namespace {

// The pool keeps up to this much freed memory, because allocating from the driver is slow.
constexpr cuuint64_t kMostKeptBytes = cuuint64_t{1} << 30;

thread_local const RemoteMemory::Loan* current_loan = nullptr;

CUstream current_stream() {
  return current_loan != nullptr ? static_cast<CUstream>(current_loan->stream) : nullptr;
}

std::vector<char> machine_code(const Nvrtc& nvrtc, const std::string& source, int architecture) {
  const auto require = [&](nvrtcResult status, std::string_view log = "") {
    if (status == NVRTC_SUCCESS) return;
    throw Error(fmt::format("NVRTC could not compile a kernel: {}\n{}",
                            nvrtc.nvrtcGetErrorString(status), log));
  };
  nvrtcProgram program = nullptr;
  require(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&::nvrtcDestroyProgram)> owner(
      &program, nvrtc.nvrtcDestroyProgram);
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array<const char*, 2> options{target.c_str(), "--fmad=false"};
  const nvrtcResult status = nvrtc.nvrtcCompileProgram(program, options.size(), options.data());
  size_t size = 0;
  require(nvrtc.nvrtcGetProgramLogSize(program, &size));
  std::vector<char> log(size + 1);
  require(nvrtc.nvrtcGetProgramLog(program, log.data()));
  require(status, log.data());
  require(nvrtc.nvrtcGetCUBINSize(program, &size));
  std::vector<char> code(size);
  require(nvrtc.nvrtcGetCUBIN(program, code.data()));
  return code;
}

class Driver final : public gpu::Device {
 public:
  explicit Driver(int index) : Device(gpu::kCuda) {
    require(api_.cuInit(0), "start");
    require(api_.cuDeviceGet(&device_, index), fmt::format("find device {}", index));
  }

  void upload(std::span<const std::byte> from, void* memory) override {
    const Entered entered(*this);
    require_no_capture();
    require(api_.cuMemcpyHtoDAsync(std::bit_cast<CUdeviceptr>(memory), from.data(), from.size(),
                                   current_stream()),
            "copy to its device");
    // The copy may not have read `from` yet, even if it is pageable, and the caller may free it
    // next.
    require(api_.cuStreamSynchronize(current_stream()), "finish its work");
  }

  void download(void* memory, int64_t first_byte, std::span<std::byte> to) override {
    const Entered entered(*this);
    require_no_capture();
    require(api_.cuMemcpyDtoHAsync(to.data(), std::bit_cast<CUdeviceptr>(memory) + first_byte,
                                   to.size(), current_stream()),
            "copy from its device");
    require(api_.cuStreamSynchronize(current_stream()), "finish its work");
  }

  const Loan* borrow(const Loan* loan) override { return std::exchange(current_loan, loan); }

  Code compile(const std::string& source) override {
    const Entered entered(*this);
    const int architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    CUmodule module = nullptr;
    require(api_.cuModuleLoadData(&module, machine_code(nvrtc_, source, architecture).data()),
            "load a kernel");
    Code owner(module, [this](CUmodule loaded) {
      // A launch on any stream may still be running the module, so wait before unloading it.
      clean_up([&] {
        if (api_.cuCtxSynchronize() == CUDA_SUCCESS) api_.cuModuleUnload(loaded);
      });
    });
    CUfunction function = nullptr;
    require(api_.cuModuleGetFunction(&function, module, "run"), "find a kernel");
    return {std::move(owner), function};
  }

  void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
              std::span<const int64_t> numbers) override {
    if (groups > std::numeric_limits<int32_t>::max())
      throw Error(fmt::format("CUDA cannot launch {} groups of threads", groups));
    // The driver only reads the parameters, so the const_cast below is safe.
    std::vector<const void*> parameters;
    for (void* const& buffer : buffers) parameters.push_back(static_cast<const void*>(&buffer));
    parameters.push_back(numbers.data());
    const Entered entered(*this);
    require(api_.cuLaunchKernel(static_cast<CUfunction>(function), groups, 1, 1, threads, 1, 1, 0,
                                current_stream(), const_cast<void**>(parameters.data()), nullptr),
            "launch a kernel");
  }

 private:
  /// Makes the device's primary context, which PyTorch also uses, current on this thread while the
  /// object lives.
  class Entered {
   public:
    explicit Entered(Driver& driver) : api_(driver.api_) {
      if (getpid() != driver.process_)
        throw Error("CUDA cannot be used after a fork: start the process with 'spawn'");
      // A context takes much memory, so none is made on a device that is never used.
      std::call_once(driver.is_started_, &Driver::start, &driver);
      CUcontext current = nullptr;
      driver.require(api_.cuCtxGetCurrent(&current), "enter its context");
      if (current == driver.context_) return;
      driver.require(api_.cuCtxPushCurrent(driver.context_), "enter its context");
      // A thread with no context keeps that of the first device, as after any call of CUDA's
      // runtime. Otherwise PyTorch warns when a backward pass goes on to a matrix product.
      must_leave_ = current != nullptr || driver.device_ != 0;
    }
    Entered(const Entered&) = delete;
    Entered(Entered&&) = delete;
    Entered& operator=(const Entered&) = delete;
    Entered& operator=(Entered&&) = delete;
    ~Entered() {
      CUcontext left = nullptr;
      if (must_leave_) api_.cuCtxPopCurrent(&left);
    }

   private:
    const DriverApi& api_;
    bool must_leave_ = false;
  };

  void start() { require(api_.cuDevicePrimaryCtxRetain(&context_, device_), "make a context"); }

  // The pool is made on first use, because some devices have no pools, and none is needed when the
  // host lends its allocator.
  void make_pool() {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device_};
    require(api_.cuMemPoolCreate(&pool_, &properties), "make a pool of memory");
    cuuint64_t kept = kMostKeptBytes;
    require(api_.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
            "make a pool of memory");
  }

  Allocation allocate_some(int64_t bytes) override {
    if (current_loan != nullptr) return current_loan->allocate(bytes);
    const Entered entered(*this);
    std::call_once(has_pool_, &Driver::make_pool, this);
    CUdeviceptr memory = 0;
    const CUresult status = api_.cuMemAllocFromPoolAsync(&memory, bytes, pool_, nullptr);
    if (status != CUDA_SUCCESS) require(status, fmt::format("allocate {} bytes", bytes));
    return {std::bit_cast<void*>(memory),
            [this, memory](void*) { clean_up([&] { api_.cuMemFreeAsync(memory, nullptr); }); }};
  }

  /// Runs a deleter's `work` in the context, and does nothing in a forked child. Errors are
  /// ignored: after a kernel has failed, cleaning up fails too, and the first error is already
  /// reported.
  template <class Work>
  void clean_up(Work work) const {
    if (getpid() != process_ || api_.cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
    work();
    CUcontext left = nullptr;
    api_.cuCtxPopCurrent(&left);
  }

  void require_no_capture() const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    require(api_.cuStreamIsCapturing(current_stream(), &status), "describe its stream");
    if (status != CU_STREAM_CAPTURE_STATUS_NONE)
      throw Error("this needs a copy to or from main memory, which a CUDA graph cannot capture");
  }

  int attribute(CUdevice_attribute name) const {
    int value = 0;
    require(api_.cuDeviceGetAttribute(&value, name, device_), "describe its device");
    return value;
  }

  void require(CUresult status, std::string_view what) const {
    if (status == CUDA_SUCCESS) return;
    const char* cause = nullptr;
    api_.cuGetErrorString(status, &cause);
    throw Error(fmt::format("CUDA could not {}: {}", what, cause != nullptr ? cause : "no cause"));
  }

  const DriverApi api_;
  const Nvrtc nvrtc_{api_};
  const pid_t process_ = getpid();
  CUdevice device_ = 0;
  std::once_flag is_started_;
  CUcontext context_ = nullptr;
  std::once_flag has_pool_;
  CUmemoryPool pool_ = nullptr;
};

}  // namespace
}  // namespace serried::cuda

extern "C" SERRIED_API serried::gpu::Device* serried_open_device(int index) {
  return new serried::cuda::Driver(index);
}
