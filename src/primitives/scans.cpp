#include "primitives/scans.h"

#include "graph/lowering.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

// A scan's operands are its terms, an optional decay, and an optional partition. Only an exclusive
// sum can have a decay, which makes it the recurrence `total = total * decay[i] + term[i]`. The
// derivative of any cumulative sum or product is such a scan again, so it needs no division, and is
// correct when a factor is zero.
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
  const auto [axis, rows, reverse, exclusive] = scan_axis_of(value);
  const auto op = value->get(attr::kOp);
  const auto roles = with_replaced(std::vector(value.rank(), Role::Parallel), axis, Role::Ordered);
  const Index index = lowering.open(
      {value.shape(), roles, rows ? std::optional(rows->value()) : std::nullopt, reverse});
  const DType dtype = (lowering.capabilities().has_float64 ? serial_dtype : widened)(value.dtype());
  const auto wide = [&](int operand) {
    return exprs.cast(lowering.read(value.operand(operand), index), dtype);
  };
  Expr running = exclusive ? exprs.constant(identity_of(op, value.dtype())) : wide(0);
  // An axis of extent 1 gets no loop, so the stage may have nothing to scan over.
  if (lowering.stage().has(Role::Ordered))
    running = exprs.scan(op, wide(0), exclusive, decays(value) ? wide(1) : nullptr);
  lowering.store(value, index, exprs.cast(running, value.dtype()));
}

Value scan_of(Values operands, ScalarOp op, const ScanAxis& along) {
  const Value x = operands[0];
  if (!along.rows && (x.rank() == 0 || x.extent(along.axis) == 1)) {
    return along.exclusive ? expand(constant(x.graph(), identity_of(op, x.dtype())), x.shape()) : x;
  }
  if (along.rows) operands.push_back(along.rows->value());
  return x.graph().add(kScan, operands,
                       {attr::kOp(op), attr::kAxis(along.axis), attr::kReverse(along.reverse),
                        attr::kExclusive(along.exclusive)});
}

Value scan_derivative(Value result, int operand, Value g) {
  const Value x = result.operand(0);
  const auto op = result->get(attr::kOp);
  const ScanAxis forth = scan_axis_of(result);
  ScanAxis back = forth;
  back.reverse = !forth.reverse;
  if (op == Add) {
    const Value later =
        scan_of(decays(result) ? Values{g, result.operand(1)} : Values{g}, Add, back);
    return operand == 0 ? later : later * result;
  }
  if (op != Mul) x.graph().reject("there is no such derivative");
  // The gradient of x[i] is the product of the factors before i, times the sum over later results j
  // of g[j] times the other factors of j that come after i. That sum is a backward scan with x as
  // its decay.
  if (forth.exclusive) return scan_of({g, x}, Add, back) * result;
  back.exclusive = true;
  return (g + scan_of({g * x, x}, Add, back)) *
         scan(x, Mul, {forth.axis, forth.rows, forth.reverse, true});
}

}  // namespace

const Primitive kScan{
    .name = "scan", .meta = scan_meta, .lower = lower_scan, .derivative = scan_derivative};

Value scan(Value x, ScalarOp op, const ScanAxis& along) { return scan_of({x}, op, along); }

ScanAxis scan_axis_of(Value scan) {
  const Value last = scan->operands.back();
  return {scan->get(attr::kAxis), last.is(kPartition) ? std::optional(Rows(last)) : std::nullopt,
          scan->get(attr::kReverse), scan->get(attr::kExclusive)};
}

}  // namespace serried
