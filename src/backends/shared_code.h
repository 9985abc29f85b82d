#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace serried {

/// Makes the code of each key once, for all who ask. It is freed when none of them holds it, and it
/// is not among the last that were made, which a function that is traced again will ask for.
/// Callers whose code must work in a forked child hold a Mutex, which keeps `fork` away from the
/// plain ones here.
template <class Code>
class SharedCode {
 public:
  /// Threads that ask for different keys make their code at the same time.
  template <class... Arguments>
  std::shared_ptr<const Code> get(const std::string& key, Arguments&&... to_make_it) {
    const std::shared_ptr<Slot> slot = slot_of(key);
    const std::scoped_lock lock(slot->mutex);
    if (!slot->code) slot->code.emplace(std::forward<Arguments>(to_make_it)...);
    return {slot, &*slot->code};
  }

 private:
  static constexpr size_t kKept = 256;

  struct Slot {
    std::mutex mutex;
    std::optional<Code> code;
  };

  std::shared_ptr<Slot> slot_of(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (auto known = slots_[key].lock()) return known;
    const auto slot = std::make_shared<Slot>();
    slots_[key] = latest_[made_++ % kKept] = slot;
    if (made_ % kKept == 0)
      std::erase_if(slots_, [](const auto& entry) { return entry.second.expired(); });
    return slot;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Slot>> slots_;
  std::array<std::shared_ptr<Slot>, kKept> latest_;
  size_t made_ = 0;
};

}  // namespace serried
