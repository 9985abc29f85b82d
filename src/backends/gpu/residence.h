#pragma once

#include <map>

#include "runtime/remote.h"

namespace serried::gpu {

/// The buffers of one call that are in a device's memory.
class Residence {
 public:
  Residence(RemoteMemory& memory, const Program& program, std::span<const View> hosts)
      : memory_(memory), program_(program), hosts_(hosts), views_(hosts.size()) {}

  std::span<const View> views() const { return views_; }

  /// Makes room for what a step touches, and copies there what the host has in main memory.
  void admit(const Footprint& footprint);
  /// Brings the host's view up to date.
  void fetch(BufferId buffer);
  void release(BufferId buffer) { own_.erase(buffer); }

  struct Copies {
    std::vector<View> views;
    std::vector<std::vector<std::byte>> memory;
  };
  /// These buffers in main memory.
  Copies copies_of(const std::set<BufferId>& buffers) const;

 private:
  struct Own {
    RemoteMemory::Allocation allocation;
    size_t bytes;
    bool is_newer = false;  // than the host's
  };

  void admit(BufferId buffer);

  RemoteMemory& memory_;
  const Program& program_;
  std::span<const View> hosts_;
  std::vector<View> views_;
  std::map<BufferId, Own> own_;
};

}  // namespace serried::gpu
