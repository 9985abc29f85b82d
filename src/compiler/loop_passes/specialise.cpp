#include "compiler/loop_passes/specialise.h"

#include "core/algorithm.h"

namespace serried {
namespace {

template <class Item>
int number_of(std::vector<Item>& items, const Item& item) {
  if (!contains(items, item)) items.push_back(item);
  return place_of(item, items);
}

class Specialiser {
 public:
  Specialiser(const Program& program, const Stage& stage, const Assumptions& assumptions)
      : program_(program), assumptions_(assumptions), slots_(slots_of(stage)) {
    routine_.stage = stage;
  }

  Routine finish() && {
    Stage& stage = routine_.stage;
    stage.rewrite(std::ref(rewrite_));
    for (Store& store : stage.stores) {
      if (!assumptions_.streamed.contains(store.buffer)) store.streams_from.reset();
      store.index = {offset_of(store.buffer, store.index)};
      store.buffer = place_of(store.buffer, slots_);
    }
    for (const BufferId buffer : std::exchange(stage.cold, {}))
      stage.cold.insert(place_of(buffer, slots_));
    // Generated code only reports that some check failed; the interpreter then runs the block again
    // to produce the message. Dropping the id and the reported values lets equal checks share code.
    for (Check& check : stage.checks) check = {0, check.condition, {}};
    return std::move(routine_);
  }

 private:
  Expr parameter(const Parameter& wanted) {
    return routine_.exprs.symbol(number_of(routine_.parameters, wanted));
  }

  Expr stride_of(BufferId id, int axis) {
    const Buffer& buffer = program_.buffers[id];
    if (!buffer.is_strided())
      return rewrite_(sizes_.size(product(from_nth(buffer.shape, axis + 1))));
    const auto known = assumptions_.strides.find({id, axis});
    if (known == assumptions_.strides.end()) return parameter({id, axis});
    return rewrite_(sizes_.size(known->second));
  }

  Expr offset_of(BufferId buffer, const Index& index) {
    ExprPool& exprs = routine_.exprs;
    Expr offset = exprs.integer(0);
    for (int axis = 0; axis < count_of(index); ++axis)
      offset = exprs.add(offset, exprs.mul(index[axis], stride_of(buffer, axis)));
    return offset;
  }

  Expr replacement(Expr old, const std::vector<Expr>& operands) {
    ExprPool& exprs = routine_.exprs;
    if (old->kind == ExprKind::Load) {
      const Expr offset = offset_of(old->id, first_n(operands, operands.size() - 1));
      const DType held = assumptions_.narrow_orders.contains(old->id) ? DType::I32 : old->dtype;
      return exprs.cast(exprs.load(place_of(old->id, slots_), held, {offset}, operands.back()),
                        old->dtype);
    }
    if (old->kind != ExprKind::Symbol) return nullptr;
    const auto known = assumptions_.sizes.find(old->id);
    return known != assumptions_.sizes.end() ? exprs.integer(known->second)
                                             : parameter({std::nullopt, old->id});
  }

  const Program& program_;
  const Assumptions& assumptions_;
  std::vector<BufferId> slots_;
  Routine routine_;
  // Holds strides in terms of the program's symbols, until `rewrite_` renumbers those as the
  // routine's parameters.
  ExprPool sizes_;
  ExprRewriter rewrite_{routine_.exprs, std::bind_front(&Specialiser::replacement, this)};
};

}  // namespace

std::vector<BufferId> slots_of(const Stage& stage) {
  std::vector<BufferId> slots;
  for (const Expr expr : stage.expressions_with_hints()) {
    if (expr->kind == ExprKind::Load) number_of(slots, expr->id);
  }
  for (const Store& store : stage.stores) number_of(slots, store.buffer);
  return slots;
}

Routine specialise(const Program& program, const Stage& stage, const Assumptions& assumptions) {
  return Specialiser(program, stage, assumptions).finish();
}

}  // namespace serried
