#include "primitives/top.h"

#include "graph/lowering.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type top_meta(const Node& node) {
  const Value x = node.operands[0];
  return {DType::I64, with_replaced(x.shape(), x.rank() - 1, node.get(attr::kCount))};
}

// The levels of ranks and of terms are added by hand, so that neither is shared among threads, nor
// left out for an extent of 1.
void lower_top(Lowering& lowering, Value value) {
  ExprPool& exprs = lowering.exprs();
  const Value x = value.operand(0);
  const Index row = lowering.open({first_n(x.shape(), x.rank() - 1)});
  std::vector<Level>& levels = lowering.stage().levels;
  const auto add_level = [&](Role role, const Size& extent) {
    const VariableId variable = kFirstDense + count_of(levels);
    levels.push_back(
        {LevelKind::Dense, role, variable, exprs.integer(0), exprs.size(extent), false, extent});
    return exprs.variable(variable);
  };
  const Expr rank = add_level(Role::Parallel, value.shape().back());
  const Expr column = add_level(Role::Reduced, x.shape().back());
  const Expr term = lowering.read(x, concatenated(row, {column}));
  lowering.store(value, concatenated(row, {rank}), exprs.place(value->get(attr::kOp), term, rank));
}

}  // namespace

const Primitive kTop{.name = "top", .meta = top_meta, .lower = lower_top};

Value top_positions(Value x, const Size& count, bool descending) {
  return x.graph().add(
      kTop, {x}, {attr::kCount(count), attr::kOp(descending ? ScalarOp::Max : ScalarOp::Min)});
}

}  // namespace serried
