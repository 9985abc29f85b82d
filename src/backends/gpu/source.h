#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/device.h"
#include "core/dtype.h"

namespace serried::gpu {

/// Builds the source text of one kernel. Its parameters are buffers and "numbers", which are i64
/// scalars.
class Source {
 public:
  explicit Source(int threads) : threads_(threads) {}

  int threads() const { return threads_; }
  int numbers() const { return static_cast<int>(numbers_.size()); }

  // Parameters come in the order in which they are declared.
  void buffer(const std::string& name, DType dtype, bool is_written);
  void computes_in(DType dtype) { needs_float64_ = needs_float64_ || dtype == DType::F64; }
  void number(const std::string& name) { numbers_.push_back(name); }

  template <class... Ts>
  void line(fmt::format_string<Ts...> format, Ts&&... arguments) {
    body_.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Ts>(arguments)...));
    body_ += '\n';
  }
  void block(const std::string& head, const std::function<void()>& inside);
  /// Declares `job` as the global index of the thread, and returns from threads with `job >= jobs`.
  void one_thread_for_each_job();

  /// Whether the numbers exceed the device's limit on parameter bytes. They are then passed in an
  /// extra buffer, and the struct of numbers has a single unused entry.
  bool spills_numbers(const Device::Description& device) const;
  /// Returns the whole text. Throws Error if the kernel needs float64 that the device lacks, or too
  /// many buffers.
  std::string finish(const Device::Description& device) const;

 private:
  struct Buffer {
    std::string name;
    std::string type;
  };

  int threads_;
  bool needs_float64_ = false;
  std::vector<Buffer> buffers_;
  std::vector<std::string> numbers_;
  std::string body_;
  size_t depth_ = 1;
};

std::string_view register_type(DType dtype);
std::string_view memory_type(DType dtype);

}  // namespace serried::gpu
