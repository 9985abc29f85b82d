#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/device.h"
#include "core/dtype.h"

namespace serried::gpu {

/// The text of one kernel, as it is being written.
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
  /// Declares `job`, the number of the thread, and ends those from `jobs` on.
  void one_thread_for_each_job();

  /// Whether the numbers are too many for the device's parameters. They then come in one more
  /// buffer, and the struct has one that is not used.
  bool spills_numbers(const Device::Description& device) const;
  /// Throws Error if the device cannot take it.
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
