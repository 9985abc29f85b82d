#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace serried {

/// A cache of compiled code, which compiles each key once and shares the result. An entry lives
/// while someone holds it, or while it is among the last kKept that were created, so a function
/// that is traced again is likely to find its code.
///
/// The locks here are plain mutexes. A caller that must work in a forked child holds a Mutex around
/// `get`, so that no fork happens while they are locked.
template <class Code>
class SharedCode {
 public:
  /// Returns the code for `key`, constructing it from the other arguments if it is missing. Threads
  /// that ask for different keys compile concurrently.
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
