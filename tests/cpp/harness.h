#pragma once

#include <gmock/gmock.h>

#include <map>

#include "compiler/pipeline.h"
#include "core/algorithm.h"
#include "operators/registry.h"
#include "primitives/boundary.h"
#include "primitives/views.h"
#include "runtime/executable.h"
#include "runtime/memory.h"

namespace serried::testing {

template <class... Ts>
Value call(Graph& graph, std::string_view name, const Ts&... arguments) {
  graph.origin = {std::string(name), "test"};
  return std::get<Value>(
      apply_operator(graph, name, std::vector<Argument>{Argument{arguments}...}));
}

inline void returns(Value value) {
  value.graph().outputs.push_back(exported(value, axes_from(0, value.rank())));
}

template <class Exception>
auto throws(const std::string& part) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(part));
}

/// A dense tensor.
struct Array {
  DType dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  static Array of(const std::vector<Scalar>& values) {
    const DType dtype = values.front().dtype();
    Array array{
        dtype, {std::ssize(values)}, std::vector<std::byte>(values.size() * bytes_of(dtype))};
    for (size_t i = 0; i < values.size(); ++i) values[i].store(&array.bytes[i * bytes_of(dtype)]);
    return array;
  }

  Scalar operator[](size_t i) const { return Scalar::load(dtype, &bytes.at(i * bytes_of(dtype))); }
};

class ArrayHost final : public Host {
 public:
  std::map<BufferId, Array> arrays;

  View describe(BufferId buffer, DType /*dtype*/) override {
    Array& array = arrays.at(buffer);
    return {array.bytes.data(), array.shape, dense_strides(array.shape)};
  }

  View allocate(BufferId buffer, DType dtype, std::span<const int64_t> shape,
                std::span<const int64_t> /*strides*/) override {
    arrays[buffer] = {dtype,
                      {shape.begin(), shape.end()},
                      std::vector<std::byte>(element_count(shape) * bytes_of(dtype))};
    return describe(buffer, dtype);
  }

  std::vector<int64_t> sizes_of(BufferId buffer) override { return arrays.at(buffer).shape; }
  void call(const HostCall& /*call*/, std::span<const int64_t> /*sizes*/) override { FAIL(); }
  void release(BufferId buffer) override { arrays.erase(buffer); }
};

inline std::vector<Array> run(Program compiled, const Backend& backend,
                              const std::vector<Array>& inputs) {
  Executable executable(std::move(compiled), backend);
  const Program& program = executable.program();
  ArrayHost host;
  for (size_t i = 0; i < inputs.size(); ++i) host.arrays[program.inputs[i]] = inputs[i];
  executable.run(host, {});
  return map_each(program.outputs, [&](BufferId output) { return host.arrays.at(output); });
}

inline std::vector<Array> run(const Graph& graph, const Backend& backend,
                              const std::vector<Array>& inputs) {
  return run(compile(graph, backend.capabilities), backend, inputs);
}

}  // namespace serried::testing
