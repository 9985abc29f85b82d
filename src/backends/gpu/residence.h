#pragma once

#include <map>

#include "runtime/remote.h"

namespace serried::gpu {

/// Tracks the device's copies of the buffers of one call, and moves data to and from the host.
class Residence {
 public:
  Residence(RemoteMemory& memory, const Program& program, std::span<const View> hosts)
      : memory_(memory), program_(program), hosts_(hosts), views_(hosts.size()) {}

  std::span<const View> views() const { return views_; }

  /// Allocates device memory for the buffers that a step uses, and uploads the given tensors that
  /// are in main memory.
  void make_resident(const Footprint& footprint);
  /// Downloads a buffer to the host's view, if the device's copy is newer.
  void fetch(BufferId buffer);
  void release(BufferId buffer) { own_.erase(buffer); }

  struct Copies {
    std::vector<View> views;
    std::vector<std::vector<std::byte>> memory;
  };
  /// Downloads these buffers into fresh main memory, so that the interpreter can read them.
  Copies copies_of(const std::set<BufferId>& buffers) const;

 private:
  struct Own {
    RemoteMemory::Allocation allocation;
    size_t bytes;
    bool is_newer = false;  // written since the host's copy was last updated
  };

  void make_resident(BufferId buffer);

  RemoteMemory& memory_;
  const Program& program_;
  std::span<const View> hosts_;
  std::vector<View> views_;
  std::map<BufferId, Own> own_;
};

}  // namespace serried::gpu
