#include "ops/scans.h"

#include "ops/creation.h"
#include "ops/lowering.h"
#include "ops/reductions.h"
#include "ops/registry.h"
#include "ops/span.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

// The operands are the terms, perhaps a decay, and perhaps a partition. With a decay, which only an
// exclusive sum has, the total is multiplied by that before each term is added. The derivative of
// every sum and product is such a scan again, and needs no division.
bool decays(Value scan) {
  return scan->operands.size() > 1 && scan.operand(1)->type.kind == Kind::Tensor;
}

Type scan_meta(const Node& node) {
  const Value x = node.operands[0];
  if (node.operands.back().is(kPartition)) Rows(node.operands.back()).require_over(x);
  return x->type;
}

void lower_scan(Lowering& lowering, Value value) {
  ExprPool& exprs = lowering.exprs();
  const auto [axis, rows, reverse, exclusive] = course_of(value);
  const auto op = value->get<ScalarOp>("op");
  const auto roles = with_replaced(std::vector(value.rank(), Role::Parallel), axis, Role::Ordered);
  const Index index = lowering.open(
      {value.shape(), roles, rows ? std::optional(rows->value()) : std::nullopt, reverse});
  const DType dtype = (lowering.capabilities().has_float64 ? serial_dtype : widened)(value.dtype());
  const auto wide = [&](int operand) {
    return exprs.cast(lowering.read(value.operand(operand), index), dtype);
  };
  Expr running = exclusive ? exprs.constant(identity_of(op, value.dtype())) : wide(0);
  // An axis that has turned out to have one element gets no level.
  if (lowering.stage().has(Role::Ordered))
    running = exprs.scan(op, wide(0), exclusive, decays(value) ? wide(1) : nullptr);
  lowering.store(value, index, exprs.cast(running, value.dtype()));
}

Value scan_of(Values operands, ScalarOp op, const Course& course) {
  const Value x = operands[0];
  if (!course.rows && (x.rank() == 0 || x.extent(course.axis) == 1)) {
    return course.exclusive ? expand(constant(x.graph(), identity_of(op, x.dtype())), x.shape())
                            : x;
  }
  if (course.rows) operands.push_back(course.rows->value());
  return x.graph().add(kScan, operands,
                       {{"op", op},
                        {"axis", course.axis},
                        {"reverse", course.reverse},
                        {"exclusive", course.exclusive}});
}

Value scan_derivative(Value result, int operand, Value g) {
  const Value x = result.operand(0);
  const auto op = result->get<ScalarOp>("op");
  const Course forth = course_of(result);
  Course back = forth;
  back.reverse = !forth.reverse;
  if (op == Add) {
    const Value later =
        scan_of(decays(result) ? Values{g, result.operand(1)} : Values{g}, Add, back);
    return operand == 0 ? later : later * result;
  }
  if (op != Mul) x.graph().reject("there is no such derivative");
  if (forth.exclusive) return scan_of({g, x}, Add, back) * result;
  back.exclusive = true;
  return (g + scan_of({g * x, x}, Add, back)) *
         scan(x, Mul, {forth.axis, forth.rows, forth.reverse, true});
}

template <ScalarOp Op>
Value cumulative(Value x, const Over& over, std::optional<DType> dtype) {
  return scan(cast(x, total_dtype(x, dtype)), Op, Span(x, over).course());
}

Value logcumsumexp(Value x, const Over& over) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return scan(x, LogAddExp, Span(x, over).course());
}

/// The extreme so far, and the last position that has it.
template <ScalarOp Op>
Values running_extreme(Value x, const Over& over) {
  const Span span(x, over);
  const Value best = scan(x, Op, span.course());
  return {best, scan(where(attains(x, best), span.positions(), 0), Max, span.course())};
}

}  // namespace

const Primitive kScan{
    .name = "scan", .meta = scan_meta, .lower = lower_scan, .derivative = scan_derivative};

Value scan(Value x, ScalarOp op, const Course& course) { return scan_of({x}, op, course); }

Course course_of(Value scan) {
  const Value last = scan->operands.back();
  return {scan->get<int>("axis"), last.is(kPartition) ? std::optional(Rows(last)) : std::nullopt,
          scan->get<bool>("reverse"), scan->get<bool>("exclusive")};
}

std::vector<Operator> scan_operators() {
  return {
      define("cumsum", cumulative<Add>),      define("cumprod", cumulative<Mul>),
      define("logcumsumexp", logcumsumexp),   define("cummax", running_extreme<Max>),
      define("cummin", running_extreme<Min>),
  };
}

}  // namespace serried
