#pragma once

#include <mutex>

namespace serried {

/// A mutex that is safe across `fork`. A fork waits until no thread holds a Mutex, so the child
/// finds each one unlocked and the data that it guards consistent. The same goes for any std::mutex
/// that is only locked while a Mutex is held.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex own_;
};

}  // namespace serried
