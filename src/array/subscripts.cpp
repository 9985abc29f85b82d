#include "array/subscripts.h"

#include <limits>

#include "array/levels.h"
#include "array/operators.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {
namespace {

using ItemKind = SubscriptItem::Kind;

SubscriptItem parsed(Graph& graph, const Argument& given) {
  if (const auto* name = std::get_if<std::string>(&given.held))
    return {*name == "newaxis" ? ItemKind::NewAxis : ItemKind::Ellipsis};
  if (const auto* tensor = std::get_if<Array>(&given.held)) {
    if (is_float(tensor->dtype()))
      graph.reject("an index must hold integers or bools, not {}", name_of(tensor->dtype()));
    if (tensor->dtype() == DType::Bool && tensor->rank() == 0) graph.reject("a mask needs an axis");
    const bool is_narrow = is_integer(tensor->dtype()) && bytes_of(tensor->dtype()) < 4;
    return {.kind = ItemKind::Tensor,
            .tensor = is_narrow ? tensor->with(cast(tensor->values, DType::I32)) : *tensor};
  }
  const auto* parts = std::get_if<Argument::List>(&given.held);
  if (parts == nullptr)
    return {ItemKind::Integer, detail::Unpacker(graph, given).as(std::type_identity<Size>())};
  const auto [start, stop, given_step] =
      detail::unpack<std::optional<Size>, std::optional<Size>, Scalar>(graph, *parts);
  const auto step = static_cast<int>(given_step.integer());
  if (step != given_step.integer() || step == std::numeric_limits<int>::min())
    graph.reject("the step of a slice must be less than 2^31 in size");
  if (step == 0) graph.reject("the step of a slice must not be zero");
  return {ItemKind::Slice, start, stop, step};
}

Value sliced(Value x, int axis, const SubscriptItem& item) {
  if (item.is_whole_axis()) return x;
  if (item.step < 0) return sliced(dense(x.graph(), "flip", x, axis), axis, item.mirrored());
  Graph& graph = x.graph();
  // `infer` shows the resulting size to the user, so its formula should be as simple as possible.
  const auto [first, count] =
      resolve_slice(x.extent(axis), item.start.value_or(0), item.stop, item.step,
                    [&](const Size& size) { return is_plainly_a_count(graph, size); });
  const Graph::Mark mark = graph.mark();
  const Value part = slice(x, axis, first, count, item.step);
  graph.rewind(mark);  // The bounds are clamped, so the guards that `slice` added always hold.
  return part;
}

}  // namespace

int SubscriptItem::axes_taken() const {
  if (kind == Kind::NewAxis || kind == Kind::Ellipsis) return 0;
  if (is_mask()) return tensor->rank();
  return tensor ? tensor->depth() + 1 : 1;
}

SubscriptItem SubscriptItem::mirrored() const {
  const auto from_other_end = [](const std::optional<Size>& at) {
    return at ? std::optional(-1 - *at) : std::nullopt;
  };
  return {kind, from_other_end(start), from_other_end(stop), -step};
}

SubscriptItems parsed_subscripts(const Array& x, const std::vector<Argument>& given) {
  Graph& graph = x.graph();
  SubscriptItems items = map_each(given, [&](const Argument& item) { return parsed(graph, item); });
  int taken = 0;
  for (const SubscriptItem& item : items) taken += item.axes_taken();
  if (taken > x.rank())
    graph.reject("the index takes {} axes, but the tensor has {}", taken, x.rank());
  if (std::ranges::count(items, ItemKind::Ellipsis, &SubscriptItem::kind) > 1)
    graph.reject("an index may have one ellipsis");
  auto gap = std::ranges::find(items, ItemKind::Ellipsis, &SubscriptItem::kind);
  if (gap != items.end()) gap = items.erase(gap);
  items.insert(gap, x.rank() - taken, SubscriptItem{});
  return items;
}

Value subscripted(Value x, const SubscriptItems& items) {
  Graph& graph = x.graph();
  const bool has_tensor = std::ranges::count(items, ItemKind::Tensor, &SubscriptItem::kind) > 0;
  std::vector<std::optional<Value>> indices;
  int axis = 0;
  for (const SubscriptItem& item : items) {
    // As in NumPy, an integer counts as an advanced index if any item is a tensor, which affects
    // the order of the result's axes.
    if (item.kind == ItemKind::Integer && !has_tensor) {
      x = dense(graph, "select", x, axis, *item.start);
      continue;
    }
    if (item.tensor && item.tensor->depth() > 0) graph.reject("a ragged index must be the first");
    if (item.kind == ItemKind::NewAxis) x = unsqueeze(x, axis);
    if (item.kind == ItemKind::Slice) x = sliced(x, axis, item);
    indices.push_back(item.tensor ? std::optional(item.tensor->values) : std::nullopt);
    if (item.kind == ItemKind::Integer) indices.back() = size_value(graph, *item.start);
    axis += std::max(item.axes_taken(), 1);
  }
  return has_tensor ? dense(graph, "index", x, indices) : x;
}

}  // namespace serried
