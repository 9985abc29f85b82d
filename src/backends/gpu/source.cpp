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
  buffers_.push_back(fmt::format("{}GLOBAL {}* RESTRICT {}", is_written ? "" : "const ",
                                 memory_type(dtype), name));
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
  const auto unpacked = [&](const std::string& name) {
    return fmt::format("  const i64 {} = numbers.each[{}];\n", name, place_of(name, numbers_));
  };
  const std::string kernel = fmt::format(
      "typedef struct {{ i64 each[{}]; }} Numbers;\nKERNEL({}) run({}, NUMBERS) {{\n{}{}}}\n",
      numbers_.size(), threads_, join(buffers_, std::identity()), join(numbers_, unpacked, ""),
      body_);
  if (!device.has_float64 && kernel.find("f64") != std::string::npos)
    throw Error("this device has no float64");
  return prelude_of(device.dialect) + kernel;
}

}  // namespace serried::gpu
