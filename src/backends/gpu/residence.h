#pragma once

#include <map>

#include "backends/gpu/launcher.h"
#include "loops/interpreter.h"

namespace serried::gpu {

/// The buffers of one call that are in a device's memory.
class Residence {
 public:
  Residence(Launcher& launcher, const Program& program, std::span<const View> on_host)
      : launcher_(launcher), program_(program), on_host_(on_host), views_(on_host.size()) {}

  /// Their `data` is the device's handle.
  std::span<const View> views() const { return views_; }

  /// Makes room for what a step touches, and copies there what is the host's.
  void admit(const Footprint& footprint);
  /// Brings the host's view up to date.
  void fetch(BufferId buffer);
  void release(BufferId buffer) { held_.erase(buffer); }

  struct Copies {
    std::vector<View> views;
    std::vector<std::vector<std::byte>> memory;
  };
  /// What a stage touches, in main memory.
  Copies copies_for(const Stage& stage) const;

 private:
  struct Held {
    Device::Memory memory;
    size_t bytes;
    bool is_newer = false;  // than the host's
  };

  void admit(BufferId buffer);

  Launcher& launcher_;
  const Program& program_;
  std::span<const View> on_host_;
  std::vector<View> views_;
  std::map<BufferId, Held> held_;
};

}  // namespace serried::gpu
