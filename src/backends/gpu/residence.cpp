#include "backends/gpu/residence.h"

#include "core/algorithm.h"
#include "runtime/memory.h"

namespace serried::gpu {
namespace {

/// From the first element to the last.
int64_t elements_spanned(const View& view) {
  if (contains(view.shape, 0)) return 0;
  int64_t span = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    span += (view.shape[axis] - 1) * view.strides[axis];
  return span;
}

void pack(const View& view, size_t axis, const std::byte* at, int64_t size,
          std::vector<std::byte>& into) {
  if (axis == view.shape.size()) return static_cast<void>(into.insert(into.end(), at, at + size));
  for (int64_t i = 0; i < view.shape[axis]; ++i)
    pack(view, axis + 1, at + i * view.strides[axis] * size, size, into);
}

}  // namespace

void Residence::admit(BufferId buffer) {
  if (held_.contains(buffer)) return;
  const bool is_given = program_.buffers[buffer].home == Home::Given;
  const int64_t size = bytes_of(program_.buffers[buffer].dtype);
  View& view = views_[buffer] = on_host_[buffer];
  std::vector<std::byte> packed;
  // A kernel cannot reach before the start of a buffer, and wide gaps are not worth their copy.
  const bool runs_backwards =
      std::ranges::any_of(view.strides, [](int64_t step) { return step < 0; });
  if (is_given && (runs_backwards || elements_spanned(view) / 2 > element_count(view.shape))) {
    pack(view, 0, view.data, size, packed);
    view = {packed.data(), view.shape, dense_strides(view.shape)};
  }
  const int64_t bytes = checked_mul(elements_spanned(view), size);
  const Held& held = held_[buffer] = {launcher_.allocate(bytes), static_cast<size_t>(bytes)};
  if (is_given && bytes > 0) launcher_.device.upload({view.data, held.bytes}, held.memory.get());
  view.data = static_cast<std::byte*>(held.memory.get());
}

void Residence::admit(const Footprint& footprint) {
  for (const BufferId buffer : footprint.reads) admit(buffer);
  for (const BufferId buffer : footprint.writes) {
    admit(buffer);
    held_.at(buffer).is_newer = held_.at(buffer).bytes > 0;
  }
}

void Residence::fetch(BufferId buffer) {
  const auto held = held_.find(buffer);
  if (held != held_.end() && std::exchange(held->second.is_newer, false))
    launcher_.device.download(held->second.memory.get(),
                              {on_host_[buffer].data, held->second.bytes});
}

Residence::Copies Residence::copies_for(const Stage& stage) const {
  std::set<BufferId> touched = stage.reads();
  for (const Store& store : stage.stores) touched.insert(store.buffer);
  Copies copies{views_, {}};
  for (const BufferId buffer : touched) {
    const Held& held = held_.at(buffer);
    std::vector<std::byte>& memory = copies.memory.emplace_back(held.bytes);
    if (!memory.empty()) launcher_.device.download(held.memory.get(), memory);
    copies.views[buffer].data = memory.data();
  }
  return copies;
}

}  // namespace serried::gpu
