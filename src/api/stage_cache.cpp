#include "api/stage_cache.h"

#include <atomic>
#include <unordered_map>

namespace serried {
namespace {

std::atomic<int64_t> caches = 0;
std::atomic<int64_t> generation = 0;

/// The shortcuts of one thread, for all functions. So a small call takes no lock.
class Shortcuts {
 public:
  /// Of the call at hand. It keeps its room from call to call.
  Signature signature;

  StageCache::Outcome take(std::span<const Tensor> arguments, bool only_if_brief) const {
    StageCache::Outcome outcome;
    const auto found = known_.find(signature);
    if (found == known_.end()) return outcome;
    const auto& [staged, shortcut] = found->second;
    if (only_if_brief && !shortcut.replay().is_brief()) return outcome;
    if (staged->shares_offsets_as_traced(arguments) && shortcut.run(arguments, outcome.results))
      outcome.used = staged;
    return outcome;
  }

  void add(Signature of_call, Staged& staged, Shortcut shortcut) {
    weight_ += shortcut.replay().launches() + 1;
    if (weight_ > kMostWeight) {
      known_.clear();
      weight_ = 0;
    }
    known_.insert_or_assign(std::move(of_call), std::pair(&staged, std::move(shortcut)));
  }

 private:
  static constexpr size_t kMostWeight = 8192;  // a few megabytes

  std::unordered_map<Signature, std::pair<Staged*, Shortcut>, Signature::Hash> known_;
  size_t weight_ = 0;
};

thread_local Shortcuts shortcuts_of_thread;

}  // namespace

StageCache::StageCache() : id_(caches++) {}

void StageCache::start(Signature& signature) const {
  signature.key.resize(2);
  signature.key[0] = id_;
  signature.key[1] = generation;
  signature.sizes.clear();
  signature.strides.clear();
}

Staged* StageCache::find(std::span<const Tensor> arguments, const Signature& signature) {
  const std::scoped_lock lock(mutex_);
  const auto traces = staged_.find(signature.key);
  if (traces == staged_.end()) return nullptr;
  for (const auto& staged : traces->second) {
    if (staged->accepts(arguments, signature.sizes)) return staged.get();
  }
  return nullptr;
}

Staged& StageCache::find_or_add(std::span<const Tensor> arguments, const Signature& signature,
                                const Stager& stager) {
  if (Staged* known = find(arguments, signature)) return *known;
  std::unique_ptr<Staged> staged = stager();
  const std::scoped_lock lock(mutex_);
  return *staged_[signature.key].emplace_back(std::move(staged));
}

StageCache::Outcome StageCache::call(const Describer& describe, const Stager& stager) {
  Shortcuts& shortcuts = shortcuts_of_thread;
  start(shortcuts.signature);
  const std::span<const Tensor> arguments = describe(shortcuts.signature);
  Outcome outcome = shortcuts.take(arguments, false);
  if (outcome.used != nullptr) return outcome;

  // A copy, as tracing or a kernel of the user's may come here again.
  Signature signature = shortcuts.signature;
  outcome.used = &find_or_add(arguments, signature, stager);
  Staged::Run run = outcome.used->run(arguments, signature.sizes);
  outcome.results = std::move(run.results);
  if (run.shortcut) shortcuts.add(std::move(signature), *outcome.used, std::move(*run.shortcut));
  return outcome;
}

StageCache::Outcome StageCache::call(std::span<const Tensor> arguments, const Stager& stager) {
  const auto describe = [&](Signature& signature) {
    for (const Tensor& argument : arguments) signature.add(argument);
    return arguments;
  };
  return call(describe, stager);
}

StageCache::Outcome StageCache::call_if_brief(std::span<const Tensor> arguments) const {
  Shortcuts& shortcuts = shortcuts_of_thread;
  start(shortcuts.signature);
  for (const Tensor& argument : arguments) shortcuts.signature.add(argument);
  return shortcuts.take(arguments, true);
}

void StageCache::invalidate_all() { ++generation; }

}  // namespace serried
