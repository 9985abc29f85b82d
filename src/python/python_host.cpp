#include "python/python_host.h"

#include <nanobind/ndarray.h>
#include <unistd.h>

#include <bit>

#include "core/algorithm.h"
#include "python/conversions.h"
#include "runtime/memory.h"

namespace serried::python {
namespace {

// The framework's thread pool does not exist in a forked child, so there the work runs serially.
const pid_t kFirstProcess = getpid();

nb::tuple to_tuple(std::span<const int64_t> numbers) {
  const auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(numbers)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < count_of(numbers); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  return tuple;
}

void* to_pointer(nb::handle address) { return std::bit_cast<void*>(nb::cast<uintptr_t>(address)); }

}  // namespace

const DLPackExchange* Framework::exchange_in(const nb::capsule& capsule) {
  const auto* table = static_cast<const DLPackExchange*>(capsule.data("dlpack_exchange_api"));
  while (table != nullptr && table->major_version != 1) table = table->previous;
  if (table == nullptr || table->describe == nullptr)
    throw Error("the framework does not describe its tensors by version 1 of DLPack");
  return table;
}

Workers Framework::workers() const {
  uint32_t count = 1;
  std::bit_cast<int32_t (*)(uint32_t*)>(thread_count)(&count);
  using ParallelFor = int32_t (*)(int64_t, int64_t, int64_t, Workers::Body, void*);
  return {static_cast<int>(count), [this](int parts, Workers::Body body, void* context) {
            if (getpid() != kFirstProcess) return body(0, parts, context);
            invariant(std::bit_cast<ParallelFor>(parallel_for)(0, parts, 1, body, context) == 0,
                      "the host's threads failed");
          }};
}

std::optional<RemoteMemory::Loan> Framework::loan() const {
  if (stream.is_none()) return std::nullopt;
  const auto allocate = [this](int64_t bytes) {
    return locked([&]() -> RemoteMemory::Allocation {
      const nb::object tensor =
          empty(nb::make_tuple(bytes), nb::make_tuple(1), dtypes[static_cast<int>(DType::U8)]);
      return {shared(tensor), to_pointer(memory_of(tensor))};
    });
  };
  return RemoteMemory::Loan{to_pointer(stream()), allocate};
}

View PythonHost::describe(BufferId buffer, DType dtype) {
  nb::dlpack::dltensor array;
  if (framework_.exchange->describe(objects_[buffer].ptr(), &array) != 0) {
    // PyTorch follows its message with a trace of the C++ stack.
    const std::string problem = nb::str(nb::python_error().value()).c_str();
    throw Error(program_.buffers[buffer].origin.blame(problem.substr(0, problem.find('\n'))));
  }
  View view{static_cast<std::byte*>(array.data) + array.byte_offset,
            {array.shape, array.shape + array.ndim},
            {array.strides, array.strides + array.ndim}};
  if (!framework_.memory_of.is_none())
    view.remote = {to_pointer(framework_.memory_of(objects_[buffer]))};
  if (view.is_remote()) view.data = nullptr;
  const bool has_data = view.is_remote() ||
                        (view.data != nullptr && is_in_main_memory(array.device.device_type)) ||
                        element_count(view.shape) == 0;
  if (array.dtype != dlpack_dtype(dtype) || !has_data) {
    throw Error(program_.buffers[buffer].origin.blame(
        fmt::format("the program was compiled for a tensor of {} {}", name_of(dtype),
                    framework_.memory_of.is_none() ? "in main memory" : "on its device")));
  }
  return view;
}

std::vector<int64_t> PythonHost::sizes_of(BufferId buffer) {
  return nb::cast<std::vector<int64_t>>(framework_.sizes_of(objects_[buffer]));
}

View PythonHost::allocate(BufferId buffer, DType dtype, std::span<const int64_t> shape,
                          std::span<const int64_t> strides) {
  objects_[buffer] = framework_.empty(to_tuple(shape), to_tuple(strides),
                                      framework_.dtypes[static_cast<int>(dtype)]);
  View view = describe(buffer, dtype);
  if (!view.is_remote()) prefer_large_pages(view.data, element_count(shape) * bytes_of(dtype));
  return view;
}

void PythonHost::call(const HostCall& call, std::span<const int64_t> sizes) {
  nb::list operands;
  for (const BufferId operand : call.operands) operands.append(objects_[operand]);
  objects_[call.result] = functions_[call.function](operands, nb::list(to_tuple(sizes)));
}

void PythonHost::run_unlocked(const std::function<void()>& work) { unlocked(std::cref(work)); }

}  // namespace serried::python
