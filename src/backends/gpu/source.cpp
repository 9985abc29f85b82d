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

std::string Source::finish(const Device::Description& device) const {
  if (needs_float64_ && !device.has_float64) throw Error("this device has no float64");
  if (buffers_.size() > device.most_buffers) {
    throw Error(fmt::format("a kernel needs {} tensors, but this device takes no more than {}",
                            buffers_.size(), device.most_buffers));
  }
  int count = 0;
  std::string start;
  for (const std::string& name : numbers_)
    start += fmt::format("  const i64 {} = numbers.each[{}];\n", name, count++);
  for (const Buffer& buffer : buffers_)
    start += fmt::format("  {} += numbers.each[{}];\n", buffer.name, count++);
  const std::string kernel = fmt::format(
      "typedef struct {{ i64 each[{}]; }} Numbers;\nKERNEL({}) run({}, NUMBERS) {{\n{}{}}}\n",
      count, threads_, join(buffers_, [](const Buffer& one) { return one.type + " " + one.name; }),
      start, body_);
  return prelude_of(device.dialect) + kernel;
}

}  // namespace serried::gpu
