#include "primitives/updates.h"

#include "graph/lowering.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/scatters.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Type update_meta(const Node& node) {
  invariant(node.operands[0].dtype() == node.operands[1].dtype(), "a patch has another dtype");
  return node.operands[0]->type;
}

Type write_back_meta(const Node& node) {
  invariant(node.operands[0]->type == node.operands[1]->type, "an input would change its type");
  return {.kind = Kind::Token};
}

Type copy_meta(const Node& node) { return node.operands[0]->type; }

/// Counts the elements of the source, in the order in which they are written to one place.
Value serial_numbers(const Patch& patch) {
  Graph& graph = patch.source.graph();
  const Shape& domain = patch.placement.domain;
  Value number = expand(size_value(graph, 0), domain);
  for (const int axis : patch.ordered) number = number * domain[axis] + iota(graph, domain, axis);
  return number;
}

// Of the elements that are written to one place, only the last has an effect.
Value update_derivative(Value result, int operand, Value cotangent) {
  Patch patch = Patch::of(result);
  invariant(!patch.adds, "sums become updates only after differentiation");
  if (operand == 0) {
    patch.source = zeros(result.graph(), patch.placement.domain, cotangent.dtype());
    return patched(cotangent, patch);
  }
  const Value numbers = serial_numbers(patch);
  const Value last = scatter(numbers, patch.placement, result.shape(), Max);
  return where(eq(gather(last, patch.placement), numbers), gather(cotangent, patch.placement), 0);
}

void lower_copy(Lowering& lowering, Value value) {
  const Index index = lowering.open({value.shape()});
  lowering.store(value, index, lowering.read(value.operand(0), index));
}

class OverwriteLowering {
 public:
  OverwriteLowering(Lowering& lowering, Value value)
      : lowering_(lowering),
        value_(value),
        patch_(Patch::of(value)),
        target_(lowering.buffer(value)) {}

  void emit() {
    lowering_.reuse_memory(value_.operand(0), value_);
    std::optional<BufferId> old;
    if (lowering_.program().buffers[target_].storage == Storage::Updated &&
        lowering_.may_fail_later()) {
      const Index index = lowering_.open({patch_.placement.domain});
      old = keep(index, load(target_, place_of(index)));
    }
    patch_.ordered.empty() ? write_in_parallel() : write_in_order();
    if (!old) return;
    write(*old, false);
    lowering_.defer_as_undo();
  }

 private:
  // The source may be computed on the way, unless it reads a place that another element changes.
  void write_in_parallel() {
    const Index index = lowering_.open({patch_.placement.domain});
    const Expr source = lowering_.read(patch_.source, index);
    const Index place = place_of(index);
    const bool is_safe = std::ranges::all_of(post_order({&source, 1}), [&](Expr part) {
      return part->kind != ExprKind::Load || part->id != target_ || part->indices() == place;
    });
    is_safe ? store(place, source, patch_.adds) : write(keep(index, source), patch_.adds);
  }

  // One thread writes all of an ordered axis, so any arithmetic is done beforehand, on all threads.
  void write_in_order() {
    const Value core = as_arranged(patch_.source).core;
    const bool is_at_hand =
        as_constant(core) || (lowering_.is_stored(core) && core != value_.operand(0));
    if (is_at_hand) {
      const Index index = open_in_order();
      return store(place_of(index), lowering_.read(patch_.source, index), patch_.adds);
    }
    const Index index = lowering_.open({patch_.placement.domain});
    write(keep(index, lowering_.read(patch_.source, index)), patch_.adds);
  }

  Index open_in_order() {
    Nest nest{patch_.placement.domain, std::vector(patch_.source.rank(), Role::Parallel)};
    for (const int axis : patch_.ordered) nest.roles[axis] = Role::Ordered;
    return lowering_.open(nest);
  }

  void write(BufferId source, bool adds) {
    const Index index = open_in_order();
    store(place_of(index), load(source, index), adds);
  }

  void store(Index place, Expr source, bool adds) {
    lowering_.kernel().overwrites = true;
    lowering_.store(value_, std::move(place), source, adds ? std::optional(Add) : std::nullopt);
  }

  /// Has the open stage store its element in a new buffer of the patch's shape.
  BufferId keep(const Index& index, Expr element) {
    const BufferId buffer = lowering_.program().add_buffer(
        {Storage::Temporary, value_.dtype(), patch_.placement.domain, value_->origin});
    lowering_.stage().stores.push_back({buffer, index, element});
    return buffer;
  }

  Expr load(BufferId buffer, const Index& index) {
    return lowering_.exprs().load(buffer, value_.dtype(), index, lowering_.exprs().always());
  }

  Index place_of(const Index& index) {
    return placed_index(lowering_, value_, index, lowering_.exprs().always());
  }

  Lowering& lowering_;
  Value value_;
  Patch patch_;
  BufferId target_;
};

void lower_overwrite(Lowering& lowering, Value value) { OverwriteLowering(lowering, value).emit(); }

Value add_update(const Primitive& primitive, Value base, const Patch& patch) {
  Attributes attributes{attr::kFollows(patch.placement.follows), attr::kAxes(patch.ordered)};
  if (patch.adds) attributes.insert(attr::kOp(Add));
  return base.graph().add(primitive, concatenated({base, patch.source}, patch.placement.positions),
                          attributes);
}

Type assign_meta(const Node& node) { return {node.operands[1].dtype(), node.get(attr::kShape)}; }

void lower_assign(Lowering& lowering, Value value) {
  AlgorithmCall call{Algorithm::Assign, {}, {lowering.buffer(value)}, value->origin};
  const Value places = value.operand(0);
  const bool is_wide = places.is(kCheckedPosition) && places.operand(0).dtype() == DType::I64;
  call.operands = {
      lowering.buffer(is_wide ? unwrapped_index(lowering, places, call.after) : places),
      lowering.buffer(value.operand(1)), lowering.buffer(value.operand(2))};
  lowering.add_step(std::move(call));
}

const Primitive kAssign{.name = "assign", .meta = assign_meta, .lower = lower_assign};

}  // namespace

const Primitive kUpdate{.name = "update", .meta = update_meta, .derivative = update_derivative};
const Primitive kWriteBack{.name = "write_back", .meta = write_back_meta};
const Primitive kCopy{.name = "copy", .meta = copy_meta, .lower = lower_copy, .interned = false};
const Primitive kOverwrite{
    .name = "overwrite", .meta = update_meta, .lower = lower_overwrite, .interned = false};

Patch Patch::indexed(Value source, const Placement& placement, bool adds) {
  return {source, placement, other_axes(placement.follows, source.rank()), adds};
}

Patch Patch::of(Value update) {
  const Value source = update.operand(1);
  return {source,
          {source.shape(), update->get(attr::kFollows), from_nth(update->operands, 2)},
          update->get(attr::kAxes),
          update->attributes.contains(attr::kOp.name)};
}

Value patched(Value base, const Patch& patch) { return add_update(kUpdate, base, patch); }
Value overwritten(Value base, const Patch& patch) { return add_update(kOverwrite, base, patch); }

// This scatters the serial number of each element by Max, and then gathers the winner of each
// place.
Value patched_densely(Value base, const Patch& patch) {
  const auto& [domain, follows, positions] = patch.placement;
  const Value last = scatter(serial_numbers(patch), patch.placement, base.shape(), Max);

  // Decode the winner's serial number into coordinates of the source. It is negative, the identity
  // of Max, for a place that nothing was written to.
  Placement back{base.shape(), Axes(domain.size(), kNoAxis), {}};
  for (int axis = 0; axis < base.rank(); ++axis) {
    if (follows[axis] != kNoAxis) back.follows[follows[axis]] = axis;
  }
  const Axes& ordered = patch.ordered;
  for (int i = 0; i < count_of(ordered); ++i) {
    const Value quotient = binary(Div, last, product(picked(domain, from_nth(ordered, i + 1))));
    back.positions.push_back(i == 0 ? quotient : binary(Rem, quotient, domain[ordered[i]]));
  }
  return where(last >= 0, gather_where(last >= 0, patch.source, back, true), base);
}

Value patched_on_all_threads(Value base, const Patch& patch) {
  const Values operands{flattened(patch.placement.positions[0]), flattened(patch.source),
                        as_arranged(base).core.rank() == 0 ? as_arranged(base).core : base};
  return base.graph().add(kAssign, operands, {attr::kShape(base.shape())});
}

void write_back(Value input, Value value) {
  input.graph().add_effect(kWriteBack, {input, assume_shape(value, input.shape())}, {});
}

Value copied(Value x) { return x.graph().add(kCopy, {x}); }

}  // namespace serried
