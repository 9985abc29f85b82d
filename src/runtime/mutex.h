#pragma once

#include <mutex>

namespace serried {

/// A mutex that `fork` waits for, so that the child finds it free, and what it guards whole.
/// So does any plain one that is only taken while one of these is held.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex own_;
};

}  // namespace serried
