#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace serried {

template <class Range, class Function>
auto map_each(const Range& range, Function function) {
  std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(range))>>> mapped;
  mapped.reserve(std::size(range));
  for (const auto& item : range) mapped.push_back(std::invoke(function, item));
  return mapped;
}

template <class Range, class Function>
std::string join(const Range& range, Function to_text, std::string_view separator = ", ") {
  std::string text;
  std::string_view gap;
  for (const auto& item : range) {
    text.append(gap).append(std::invoke(to_text, item));
    gap = separator;
  }
  return text;
}

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

/// Whether `set` holds every one of `items`. Unlike std::includes, this does not walk the whole
/// set.
template <class Set, class Range>
bool contains_all(const Set& set, const Range& items) {
  return std::ranges::all_of(items, [&](const auto& item) { return set.contains(item); });
}

/// The index of the first occurrence of `item`, or the size of the range if there is none.
template <class Item, class Range>
int place_of(const Item& item, const Range& range) {
  return static_cast<int>(std::find(std::begin(range), std::end(range), item) - std::begin(range));
}

template <class Item>
std::vector<Item> concatenated(std::vector<Item> front, const std::vector<Item>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

template <class Item>
std::vector<Item> first_n(const std::vector<Item>& items, size_t count) {
  return {items.begin(), items.begin() + static_cast<ptrdiff_t>(count)};
}

template <class Item>
std::vector<Item> from_nth(const std::vector<Item>& items, size_t start) {
  return {items.begin() + static_cast<ptrdiff_t>(start), items.end()};
}

template <class Range>
int count_of(const Range& range) {
  return static_cast<int>(std::size(range));
}

inline size_t hash_mix(size_t seed, size_t value) {
  return seed ^ (value + 0x9e3779b97f4a7c15 + (seed << 6) + (seed >> 2));
}

/// One visitor for std::visit, from a lambda for each alternative.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace serried
