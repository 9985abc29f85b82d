#pragma once

#include <utility>

namespace serried {

/// Gives a variable a value until the end of the scope. A traced function may catch an error and go
/// on, so the state of a trace must be restored on that path too.
template <class T>
class ScopedAssignment {
 public:
  ScopedAssignment(T& variable, T value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  ScopedAssignment(const ScopedAssignment&) = delete;
  ScopedAssignment(ScopedAssignment&&) = delete;
  ScopedAssignment& operator=(const ScopedAssignment&) = delete;
  ScopedAssignment& operator=(ScopedAssignment&&) = delete;
  ~ScopedAssignment() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

}  // namespace serried
