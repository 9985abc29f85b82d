#pragma once

#include <functional>
#include <memory>

#include "loops/interpreter.h"

namespace serried {

/// The memory of a device. Any thread may use it, and operations take effect in the order of the
/// calls.
class RemoteMemory {
 public:
  /// The memory is freed only after the queued work that uses it is done, so the last reference may
  /// be dropped right after a launch.
  using Allocation = std::shared_ptr<void>;

  RemoteMemory() = default;
  RemoteMemory(const RemoteMemory&) = delete;
  RemoteMemory(RemoteMemory&&) = delete;
  RemoteMemory& operator=(const RemoteMemory&) = delete;
  RemoteMemory& operator=(RemoteMemory&&) = delete;
  virtual ~RemoteMemory() = default;

  /// Allocates at least 8 bytes, because drivers refuse empty allocations.
  Allocation allocate(int64_t bytes) { return allocate_some(std::max<int64_t>(bytes, 8)); }
  // Both copies need at least one byte, and block until they have finished with main memory.
  virtual void upload(std::span<const std::byte> from, void* memory) = 0;
  virtual void download(void* memory, int64_t first_byte, std::span<std::byte> to) = 0;

  /// A stream and an allocator that the host lends to Serried, when the host uses the device too.
  struct Loan {
    void* stream;
    std::function<Allocation(int64_t bytes)> allocate;
  };
  /// While this object lives, the current thread's calls use the loan's stream and allocator.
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
  /// Sets the current thread's loan, or clears it if null, and returns the previous one. By default
  /// a driver ignores loans.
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
  /// Reads back the value of an i64 buffer of rank 0.
  virtual int64_t measure(BufferId buffer) = 0;
  /// Copies a buffer that the device has written to the host's view, if that view is in main
  /// memory.
  virtual void fetch(BufferId buffer) = 0;
  virtual void release(BufferId buffer) = 0;
};

/// Starts a call. The runtime owns the symbols and the views, and keeps filling them in as the
/// steps run.
using RemoteProgram = std::function<std::unique_ptr<RemoteCall>(std::span<const int64_t> symbols,
                                                                std::span<const View> views)>;

}  // namespace serried
