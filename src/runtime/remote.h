#pragma once

#include <functional>
#include <memory>

#include "loops/interpreter.h"

namespace serried {

/// The memory of a device. Any thread may use it, and work is done in the order of the calls.
class RemoteMemory {
 public:
  /// Freed once the work that uses it is done.
  using Allocation = std::shared_ptr<void>;

  RemoteMemory() = default;
  RemoteMemory(const RemoteMemory&) = delete;
  RemoteMemory(RemoteMemory&&) = delete;
  RemoteMemory& operator=(const RemoteMemory&) = delete;
  RemoteMemory& operator=(RemoteMemory&&) = delete;
  virtual ~RemoteMemory() = default;

  /// Never empty, as drivers refuse that.
  Allocation allocate(int64_t bytes) { return allocate_some(std::max<int64_t>(bytes, 8)); }
  // These two take at least a byte, and return when the host's memory is done with.
  virtual void upload(std::span<const std::byte> from, void* memory) = 0;
  virtual void download(void* memory, int64_t first_byte, std::span<std::byte> to) = 0;

  /// What a host that uses the device too would have Serried use.
  struct Loan {
    void* stream;
    std::function<Allocation(int64_t bytes)> allocate;
  };
  /// While it lives, the calls of this thread use the loan.
  class Borrowing {
   public:
    Borrowing(RemoteMemory& memory, Loan loan)
        : memory_(memory), loan_(std::move(loan)), outer_(memory.borrow(&loan_)) {}
    Borrowing(const Borrowing&) = delete;
    Borrowing(Borrowing&&) = delete;
    Borrowing& operator=(const Borrowing&) = delete;
    Borrowing& operator=(Borrowing&&) = delete;
    ~Borrowing() { memory_.borrow(outer_); }

   private:
    RemoteMemory& memory_;
    Loan loan_;
    const Loan* outer_;
  };

 private:
  /// From now on and for this thread; null ends it. Gives the one before. A driver may do without.
  virtual const Loan* borrow(const Loan* /*loan*/) { return nullptr; }
  virtual Allocation allocate_some(int64_t bytes) = 0;
};

/// One call of a program on a device that has memory of its own.
class RemoteCall {
 public:
  RemoteCall() = default;
  RemoteCall(const RemoteCall&) = delete;
  RemoteCall(RemoteCall&&) = delete;
  RemoteCall& operator=(const RemoteCall&) = delete;
  RemoteCall& operator=(RemoteCall&&) = delete;
  virtual ~RemoteCall() = default;

  /// Throws DataError if a check fails.
  virtual void run(const Kernel& kernel) = 0;
  virtual void run(const AlgorithmCall& call) = 0;
  /// The value of an i64 buffer of rank 0.
  virtual int64_t measure(BufferId buffer) = 0;
  /// Copies what the device has written of a buffer to the host's view, if that is in main memory.
  virtual void fetch(BufferId buffer) = 0;
  virtual void release(BufferId buffer) = 0;
};

/// Starts a call. The symbols and the views are the runtime's, which fills them in as it goes.
using RemoteProgram = std::function<std::unique_ptr<RemoteCall>(std::span<const int64_t> symbols,
                                                                std::span<const View> views)>;

}  // namespace serried
