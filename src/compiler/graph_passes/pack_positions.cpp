#include "compiler/graph_passes/pack_positions.h"

#include "compiler/graph_passes/positions/axes.h"
#include "compiler/graph_passes/positions/liveness.h"
#include "cost/products.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

using namespace positions;

/// The packed form of a shape. One axis takes the place of the first position axis, and the other
/// position axes are dropped.
struct Packing {
  Packing(const Shape& whole, const Axes& positions, const Size& count)
      : axes(positions), axis(std::ranges::min(positions)), kept(axes_from(0, count_of(whole))) {
    std::erase_if(kept, [&](int one) { return one != axis && contains(axes, one); });
    shape = with_replaced(picked(whole, kept), axis, count);
  }

  /// Where an axis of the whole shape has gone.
  int operator()(int old) const {
    if (old == kNoAxis) return kNoAxis;
    return contains(axes, old) ? axis : place_of(old, kept);
  }

  Axes axes;
  int axis;
  Axes kept;
  Shape shape;
};

/// The live values that have equally many positions.
struct Group {
  std::set<Mask> masks;
  double multiply_adds = 0;
  double moved = 0;  // the values that are gathered or spread
  std::optional<Selection> selection;
};

class Packer {
 public:
  explicit Packer(const Graph& graph) : graph_(graph), liveness_(graph) {
    const Values values = graph.live_values();
    for (const Value value : values) {
      if (!liveness_.live[value->id]) continue;
      Group& group = groups_[count_for(value)];
      group.masks.merge(std::set(liveness_.live[value->id]->masks));
      if (is_tiled_product(value)) group.multiply_adds += size_of(value.operand(0));
    }
    count_moves(values);
    std::erase_if(groups_, [](const auto& one) {
      return !pays_to_pack_positions(one.second.multiply_adds, one.second.moved);
    });
  }

  std::unique_ptr<Graph> run() {
    auto result = rewritten(graph_, std::bind_front(&Packer::replacement, this));
    result->effects = concatenated(result->effects, measurements_);
    std::ranges::stable_sort(result->effects, {}, [](Value effect) { return effect->id; });
    if (const auto returned = liveness_.returned_whole) {
      result->rewrites.push_back({(*returned)->origin,
                                  "is returned whole, so its masked positions are computed too",
                                  unpacked_, unpacked_});
    }
    return result;
  }

 private:
  double size_of(Value x) const { return estimate(x.shape(), graph_.hints); }

  Size count_for(Value live) const {
    const Value holder = liveness_.is_sum[live->id] ? live.operand(0) : live;
    return product(picked(holder.shape(), liveness_.live[live->id]->axes));
  }

  bool is_packed(Value x) const { return liveness_.live[x->id] && !liveness_.is_sum[x->id]; }

  std::optional<Axes> axes_in(Value live, int operand) const {
    const Axes& axes = liveness_.live[live->id]->axes;
    return liveness_.is_sum[live->id] ? axes : axes_of_operand(live, operand, axes);
  }

  void count_moves(const Values& values) {
    std::set<int> moved;
    for (const Value user : values) {
      if (is_view(user)) continue;
      for (int operand = 0; operand < count_of(user->operands); ++operand) {
        Value x = user.operand(operand);
        std::optional<Axes> axes = liveness_.live[user->id] ? axes_in(user, operand) : std::nullopt;
        for (; is_view(x); x = x.operand(0)) {
          if (axes)
            axes = works_by_position(x, *axes) ? axes_of_operand(x, 0, *axes) : std::nullopt;
        }
        const bool stays = is_packed(x) ? axes == liveness_.live[x->id]->axes : !axes;
        if (!stays && moved.insert(x->id).second)
          groups_[count_for(is_packed(x) ? x : user)].moved += size_of(x);
      }
    }
  }

  Value flat_mask(Copier& copy, const Mask& mask, const Origin& origin) const {
    const Value source = graph_.value(mask.source);
    if (mask.kind == Mask::Kind::Sliced) {
      const Shape shape = picked(source.operand(0).shape(), axes_up_to(source));
      copy.target().origin = origin;
      return flattened(
          eq(iota(copy.target(), shape, count_of(shape) - 1), source->get(attr::kStart)));
    }
    const Value x = copy(source);
    copy.target().origin = origin;
    const Value nonzero = cast(flattened(x), DType::Bool);
    return mask.kind == Mask::Kind::Zero ? ~nonzero : nonzero;
  }

  void select(Copier& copy, Group& group, const Origin& origin) {
    Values masks = map_each(group.masks, [&](auto& one) { return flat_mask(copy, one, origin); });
    for (const Value mask : from_nth(masks, 1)) masks[0] = masks[0] | mask;
    Values& effects = copy.target().effects;
    const size_t earlier = effects.size();
    group.selection = Selection(masks[0]);
    measurements_ = concatenated(measurements_, from_nth(effects, earlier));
  }

  const Selection& selection_for(const Shape& extents) const {
    return groups_.at(product(extents)).selection.value();
  }

  /// The entries of `x` at the packed positions. For each of the `extents` of the positions, `axes`
  /// has the axis of `x`, or kNoAxis if `x` is the same all along it.
  Value gathered(Value x, const Axes& axes, const Shape& extents) const {
    const Value places = selection_for(extents).positions();
    Axes own = axes;
    std::erase(own, kNoAxis);
    const Packing packing(x.shape(), own, places.extent(0));
    Placement placement{packing.shape, {}, {}};
    for (int axis = 0; axis < x.rank(); ++axis) {
      placement.follows.push_back(contains(own, axis) ? kNoAxis : packing(axis));
      if (!contains(own, axis)) continue;
      const int place = place_of(axis, axes);
      // With no positions nothing is divided, but a divisor must be valid all the same.
      Value coordinate =
          binary(ScalarOp::Div, places, max(product(from_nth(extents, place + 1)), 1));
      if (place > 0) coordinate = binary(ScalarOp::Rem, coordinate, max(extents[place], 1));
      placement.positions.push_back(arrange(coordinate, {packing.axis}, packing.shape));
    }
    return gather(x, placement);
  }

  /// A value of the whole `shape`, which is zero outside the packed positions.
  Value spread(Value packed, const Shape& shape, const Axes& axes) const {
    const Shape extents = picked(shape, axes);
    const Packing packing(shape, axes, product(extents));
    const Axes order = concatenated(concatenated(first_n(packing.kept, packing.axis), axes),
                                    from_nth(packing.kept, packing.axis + 1));
    const Value flat = selection_for(extents).spread(packed, packing.axis);
    return arrange(reshape(flat, picked(shape, order)), order, shape);
  }

  Value packed_arrangement(Copier& copy, Value old, const Packing& packing) {
    const auto [core, axes] = as_arranged(old);
    const Axes all = map_each(packing.axes, [&](int axis) {
      return contains(axes, axis) ? place_of(axis, axes) : kNoAxis;
    });
    Axes own = all;
    std::erase(own, kNoAxis);
    if (own.empty()) return arrange(copy(core), map_each(axes, std::cref(packing)), packing.shape);
    const Value inner = own == all ? packed(copy, core, own)
                                   : gathered(copy(core), all, picked(old.shape(), packing.axes));
    const Axes kept = Packing(core.shape(), own, 0).kept;
    return arrange(inner, map_each(picked(axes, kept), std::cref(packing)), packing.shape);
  }

  /// `old` on the packed form of its operands, whose position axes are `axes` for a sum.
  Value rebuilt(Copier& copy, Value old, const Axes& axes, bool is_sum) {
    const Size& count =
        selection_for(picked((is_sum ? old.operand(0) : old).shape(), axes)).count();
    Values operands;
    std::optional<Packing> of_first;
    for (int operand = 0; operand < count_of(old->operands); ++operand) {
      const Value x = old.operand(operand);
      const std::optional<Axes> own = is_sum ? axes : axes_of_operand(old, operand, axes);
      operands.push_back(own ? packed(copy, x, *own) : copy(x));
      if (own && operand == 0) of_first.emplace(x.shape(), *own, count);
    }
    if (old.is(kMap)) return remapped(old, operands);
    if (old.is(kReshape)) return reshape(operands[0], Packing(old.shape(), axes, count).shape);
    Attributes attributes = old->attributes;
    const auto set = [&](const auto& entry) { attributes[entry.first] = entry.second; };
    if (old.is(kGather)) {
      const Axes& follows = old->get(attr::kFollows);
      const Packing packing(old.shape(), axes, count);
      set(attr::kFollows(
          map_each(of_first ? picked(follows, of_first->kept) : follows, std::cref(packing))));
    } else if (attributes.contains(attr::kAxis.name)) {
      set(attr::kAxis(of_first.value()(old->get(attr::kAxis))));
    } else {
      Axes summed = old->get(attr::kAxes);
      std::erase_if(summed, [&](int axis) { return !contains(of_first.value().kept, axis); });
      set(attr::kAxes(map_each(summed, std::cref(of_first.value()))));
    }
    return copy.target().add(*old->primitive, operands, attributes);
  }

  /// The packed form of an operand.
  Value packed(Copier& copy, Value old, const Axes& axes) {
    if (const auto found = packed_.find({old->id, axes}); found != packed_.end())
      return found->second;
    const Shape extents = picked(old.shape(), axes);
    const Packing packing(old.shape(), axes, selection_for(extents).count());
    if (old.is(kArrange)) return packed_arrangement(copy, old, packing);
    if (is_view(old) && works_by_position(old, axes)) return rebuilt(copy, old, axes, false);
    return gathered(copy(old), axes, extents);
  }

  std::optional<Value> replacement(Copier& copy, Value old) {
    const std::optional<Subset>& live = liveness_.live[old->id];
    const auto group = live ? groups_.find(count_for(old)) : groups_.end();
    if (group == groups_.end()) {
      if (is_tiled_product(old)) unpacked_ = unpacked_ + product(old.operand(0).shape());
      return std::nullopt;
    }
    if (!group->second.selection) select(copy, group->second, old->origin);
    const bool is_sum = liveness_.is_sum[old->id];
    const Value result = rebuilt(copy, old, live->axes, is_sum);
    if (is_tiled_product(old)) {
      copy.target().rewrites.push_back({old->origin, "skips the positions that are masked out",
                                        product(old.operand(0).shape()),
                                        product(result.operand(0).shape())});
    }
    if (is_sum) return result;
    packed_.emplace(std::pair(old->id, live->axes), result);
    return spread(result, old.shape(), live->axes);
  }

  const Graph& graph_;
  Liveness liveness_;
  std::map<Size, Group> groups_;  // by the number of positions
  std::map<std::pair<int, Axes>, Value> packed_;
  Values measurements_;
  Size unpacked_;  // the multiply-adds of the other products
};

}  // namespace

std::unique_ptr<Graph> pack_positions(const Graph& graph) { return Packer(graph).run(); }

}  // namespace serried
