#include "api/stage_cache.h"

#include <atomic>

namespace serried {
namespace {

std::atomic<int> generation = 0;

}  // namespace

void Signature::add(const Tensor& x) {
  const TensorState& state = x.state();
  append_sizes(x, sizes);
  for (const int part :
       {static_cast<int>(state.dtype), static_cast<int>(state.device),
        state.is_number ? -1 : count_of(state.view.shape), count_of(state.offsets)})
    key.push_back(part);
  for (const Tensor& offsets : state.offsets)
    key.push_back(static_cast<int>(offsets.state().dtype));
}

Staged* StageCache::find(std::span<const Tensor> arguments, const Signature& signature) {
  const std::scoped_lock lock(mutex_);
  const auto traces = staged_.find(signature.key);
  if (traces == staged_.end()) return nullptr;
  for (const auto& [made_in, staged] : traces->second) {
    if (made_in == generation && staged->accepts(arguments, signature.sizes)) return staged.get();
  }
  return nullptr;
}

Staged& StageCache::find_or_add(std::span<const Tensor> arguments, const Signature& signature,
                                const Stager& stager) {
  if (Staged* known = find(arguments, signature)) return *known;
  const int made_in = generation;
  std::unique_ptr<Staged> staged = stager();
  const std::scoped_lock lock(mutex_);
  return *staged_[signature.key].emplace_back(made_in, std::move(staged)).second;
}

Tensors StageCache::call(std::span<const Tensor> arguments, const Stager& stager, Staged** used) {
  // Taken out while it is in use, as tracing may come here again.
  thread_local Signature spare;
  Signature signature = std::move(spare);
  signature.key.clear();
  signature.sizes.clear();
  for (const Tensor& argument : arguments) signature.add(argument);
  Staged& staged = find_or_add(arguments, signature, stager);
  if (used != nullptr) *used = &staged;
  Tensors results = staged.run(arguments, signature.sizes);
  spare = std::move(signature);
  return results;
}

void StageCache::invalidate_all() { ++generation; }

}  // namespace serried
