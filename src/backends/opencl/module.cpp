// The OpenCL driver of the GPU back end.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <vector>

#include "backends/gpu/device.h"
#include "core/error.h"
#include "serried/export.h"

namespace serried::opencl {
namespace {

void require(cl_int status, std::string_view what) {
  if (status == CL_SUCCESS) return;
  const bool lacks_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                            status == CL_INVALID_BUFFER_SIZE || status == CL_OUT_OF_HOST_MEMORY;
  const std::string cause = lacks_memory ? "the device is out of memory"
                            : status == CL_INVALID_WORK_GROUP_SIZE
                                ? "the kernel is too large for a whole group of threads"
                                : fmt::format("error {}", status);
  throw Error(fmt::format("OpenCL could not {}: {}", what, cause));
}

/// Calls an OpenCL function that returns an object and reports its status through its last
/// argument. Throws Error if it fails.
template <class Function, class... Ts>
auto made(std::string_view what, Function function, Ts... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  require(status, what);
  return object;
}

template <class T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  require(clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "describe its device");
  return value;
}

int most_threads_of(cl_device_id device) {
  const auto along = property<std::array<size_t, 16>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  return static_cast<int>(
      std::min(along[0], property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)));
}

gpu::Device::Description description_of(cl_device_id device) {
  const auto parameter_bytes = property<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE);
  return {gpu::Dialect::OpenCl,
          property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
          most_threads_of(device), gpu::buffers_within(parameter_bytes), parameter_bytes};
}

/// The first GPU, or else the first device of any kind.
cl_device_id find_device() {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint count = 0;
  clGetPlatformIDs(platforms.size(), platforms.data(), &count);
  for (const cl_device_type type :
       std::array<cl_device_type, 2>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL}) {
    for (size_t i = 0; i < std::min<size_t>(count, platforms.size()); ++i) {
      cl_device_id device = nullptr;
      if (clGetDeviceIDs(platforms[i], type, 1, &device, nullptr) == CL_SUCCESS) return device;
    }
  }
  throw Error(
      "the opencl back end finds no device: install its OpenCL driver, or pocl-opencl-icd for the "
      "CPU");
}

class Driver final : public gpu::Device {
 public:
  explicit Driver(cl_device_id device)
      : Device(description_of(device)),
        device_(device),
        context_(made("start", clCreateContext, nullptr, 1, &device, nullptr, nullptr)),
        queue_(made("start", clCreateCommandQueue, context_, device, 0)) {}

  void upload(std::span<const std::byte> from, void* memory) override {
    require(clEnqueueWriteBuffer(queue_, static_cast<cl_mem>(memory), CL_TRUE, 0, from.size(),
                                 from.data(), 0, nullptr, nullptr),
            "copy to its device");
  }

  void download(void* memory, int64_t first_byte, std::span<std::byte> to) override {
    require_own_process();
    require(clEnqueueReadBuffer(queue_, static_cast<cl_mem>(memory), CL_TRUE, first_byte, to.size(),
                                to.data(), 0, nullptr, nullptr),
            "copy from its device");
  }

  Code compile(const std::string& source) override {
    require_own_process();
    const char* text = source.c_str();
    const std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program(
        made("read a kernel", clCreateProgramWithSource, context_, 1, &text, nullptr),
        clReleaseProgram);
    const bool can_round = (property<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) &
                            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    const char* options = can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    if (clBuildProgram(program.get(), 1, &device_, options, nullptr, nullptr) != CL_SUCCESS) {
      size_t size = 0;
      clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
      std::string log(size, '\0');
      clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(),
                            nullptr);
      throw Error(fmt::format("OpenCL could not compile a kernel:\n{}", log.c_str()));
    }
    return {made("compile a kernel", clCreateKernel, program.get(), "run"),
            [this](cl_kernel kernel) {
              if (getpid() == process_) clReleaseKernel(kernel);
            }};
  }

  void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
              std::span<const int64_t> numbers) override {
    require_own_process();
    // Wait for the queue when this thread exits, because the driver's threads must not still be
    // running kernels while the process destroys the driver. Unlike an `atexit` handler, a
    // thread-local destructor runs before all static destructors.
    thread_local const std::shared_ptr<void> finished_at_exit(nullptr, [this](void*) {
      if (getpid() == process_) clFinish(queue_);
    });
    auto* const kernel = static_cast<cl_kernel>(function);
    const size_t local = threads;
    const size_t global = groups * local;
    // OpenCL stores arguments in the kernel object, so setting them and launching must not be
    // interleaved with another thread's launch.
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < buffers.size(); ++i)
      require(clSetKernelArg(kernel, i, sizeof(void*), static_cast<const void*>(&buffers[i])),
              "pass a tensor");
    require(clSetKernelArg(kernel, buffers.size(), numbers.size_bytes(), numbers.data()),
            "pass sizes");
    require(
        clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &global, &local, 0, nullptr, nullptr),
        "launch a kernel");
  }

 private:
  Allocation allocate_some(int64_t bytes) override {
    require_own_process();
    return {made(fmt::format("allocate {} bytes", bytes), clCreateBuffer, context_,
                 CL_MEM_READ_WRITE, bytes, nullptr),
            [this](cl_mem memory) {
              if (getpid() == process_) clReleaseMemObject(memory);
            }};
  }

  // A forked child does not inherit the driver's threads, and would wait for them for ever.
  void require_own_process() const {
    if (getpid() != process_)
      throw Error("OpenCL cannot be used after a fork: start the process with 'spawn'");
  }

  const pid_t process_ = getpid();
  cl_device_id device_;
  cl_context context_;
  cl_command_queue queue_;
  std::mutex mutex_;
};

}  // namespace
}  // namespace serried::opencl

extern "C" SERRIED_API serried::gpu::Device* serried_open_device(int index) {
  if (index != 0) throw serried::Error("the opencl back end has only one device");
  return new serried::opencl::Driver(serried::opencl::find_device());
}
