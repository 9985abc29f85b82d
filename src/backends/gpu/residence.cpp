#include "backends/gpu/residence.h"

#include "core/algorithm.h"
#include "runtime/memory.h"
#include "runtime/memory_range.h"

namespace serried::gpu {
namespace {

void pack(const View& view, size_t axis, const std::byte* at, int64_t size,
          std::vector<std::byte>& into) {
  if (axis == view.shape.size()) return static_cast<void>(into.insert(into.end(), at, at + size));
  for (int64_t i = 0; i < view.shape[axis]; ++i)
    pack(view, axis + 1, at + i * view.strides[axis] * size, size, into);
}

}  // namespace

void Residence::make_resident(BufferId buffer) {
  if (own_.contains(buffer)) return;
  View& view = views_[buffer] = hosts_[buffer];
  if (view.is_remote()) return;
  const bool is_given = program_.buffers[buffer].storage == Storage::Given;
  const int64_t size = bytes_of(program_.buffers[buffer].dtype);
  std::vector<std::byte> packed;
  // A view that covers less than about half of its memory range is packed first, so that the gaps
  // are not uploaded.
  if (is_given && MemoryRange(view).count / 2 > element_count(view.shape)) {
    pack(view, 0, view.data, size, packed);
    view = {packed.data(), view.shape, dense_strides(view.shape)};
  }
  const MemoryRange reach(view);
  const int64_t bytes = checked_mul(reach.count, size);
  const Own& own = own_[buffer] = {memory_.allocate(bytes), static_cast<size_t>(bytes)};
  if (is_given && bytes > 0)
    memory_.upload({view.data + reach.first * size, own.bytes}, own.allocation.get());
  view.data = nullptr;
  view.remote = {own.allocation.get(), -reach.first};
}

void Residence::make_resident(const Footprint& footprint) {
  for (const BufferId buffer : footprint.reads) make_resident(buffer);
  for (const BufferId buffer : footprint.writes) {
    make_resident(buffer);
    if (const auto own = own_.find(buffer); own != own_.end())
      own->second.is_newer = own->second.bytes > 0;
  }
}

void Residence::fetch(BufferId buffer) {
  const auto own = own_.find(buffer);
  if (own != own_.end() && std::exchange(own->second.is_newer, false))
    memory_.download(own->second.allocation.get(), 0, {hosts_[buffer].data, own->second.bytes});
}

Residence::Copies Residence::copies_of(const std::set<BufferId>& buffers) const {
  Copies copies{views_, {}};
  for (const BufferId buffer : buffers) {
    View& view = copies.views[buffer];
    const MemoryRange reach(view);
    const int64_t size = bytes_of(program_.buffers[buffer].dtype);
    std::vector<std::byte>& copy = copies.memory.emplace_back(reach.count * size);
    if (!copy.empty())
      memory_.download(view.remote.memory, (view.remote.offset + reach.first) * size, copy);
    view.data = copy.data() - reach.first * size;
    view.remote = {};
  }
  return copies;
}

}  // namespace serried::gpu
