#include "backends/gpu/source.h"

#include "backends/gpu/dialects.h"
#include "core/algorithm.h"
#include "core/error.h"

namespace serried::gpu {

std::string_view register_type(DType dtype) {
  return is_narrow_float(dtype) ? "u16" : name_of(dtype);
}

std::string_view memory_type(DType dtype) {
  return dtype == DType::Bool ? "u8" : register_type(dtype);
}

void Source::buffer(const std::string& name, DType dtype, bool is_written) {
  computes_in(dtype);
  buffers_.push_back(
      {name, fmt::format("{}GLOBAL {}* RESTRICT", is_written ? "" : "const ", memory_type(dtype))});
}

void Source::block(const std::string& head, const std::function<void()>& inside) {
  line("{} {{", head);
  ++depth_;
  inside();
  --depth_;
  line("}}");
}

void Source::one_thread_for_each_job() {
  line("const i64 job = (i64)GROUP * {} + THREAD;", threads_);
  line("if (job >= jobs) return;");
}

bool Source::spills_numbers(const Device::Description& device) const {
  // Each buffer takes two 8-byte parameters, a pointer and an offset.
  return 8 * (2 * buffers_.size() + numbers_.size()) > device.most_parameter_bytes;
}

std::string Source::finish(const Device::Description& device) const {
  if (needs_float64_ && !device.has_float64) throw Error("this device has no float64");
  const bool spills = spills_numbers(device);
  auto parameters = map_each(buffers_, [](const Buffer& one) { return one.type + " " + one.name; });
  if (spills) parameters.emplace_back("const GLOBAL i64* RESTRICT spilled");
  if (parameters.size() > device.most_buffers) {
    throw Error(fmt::format("a kernel needs {} tensors, but this device takes no more than {}",
                            parameters.size(), device.most_buffers));
  }
  const std::string_view numbers = spills ? "spilled" : "numbers.each";
  int count = 0;
  std::string start;
  for (const std::string& name : numbers_)
    start += fmt::format("  const i64 {} = {}[{}];\n", name, numbers, count++);
  for (const Buffer& buffer : buffers_)
    start += fmt::format("  {} += {}[{}];\n", buffer.name, numbers, count++);
  const std::string kernel = fmt::format(
      "typedef struct {{ i64 each[{}]; }} Numbers;\nKERNEL({}) run({}, NUMBERS) {{\n{}{}}}\n",
      spills ? 1 : count, threads_, join(parameters, std::identity()), start, body_);
  return prelude_of(device.dialect) + kernel;
}

}  // namespace serried::gpu
