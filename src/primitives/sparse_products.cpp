#include "primitives/sparse_products.h"

#include <cmath>

#include "cost/products.h"
#include "primitives/arithmetic.h"
#include "primitives/boundary.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// The share of a factor's entries that are not zero, if it comes from a constant.
std::optional<double> density_of(Value factor) {
  const auto is_number = [](Value x) { return as_arranged(x).core.rank() == 0; };
  while (true) {
    const bool is_product = is_map(factor, ScalarOp::Mul);
    if (is_product && is_number(factor.operand(0))) {
      factor = factor.operand(1);
    } else if (is_view(factor) || is_cast(factor) ||
               ((is_product || is_map(factor, ScalarOp::Div)) && is_number(factor.operand(1)))) {
      factor = factor.operand(0);
    } else {
      break;
    }
  }
  const std::optional<int> nonzeros = example_of(factor).nonzeros;
  if (!nonzeros) return std::nullopt;
  return *nonzeros / estimate(factor.shape(), factor.graph().hints);
}

/// For each axis of the table, its step in the row-major numbering of the axes `numbered`.
Shape steps_in(const Axes& numbered, const Arranged& table, const Shape& domain) {
  return map_each(table.axes, [&](int axis) {
    if (!contains(numbered, axis)) return Size(0);
    return product(picked(domain, from_nth(numbered, place_of(axis, numbered) + 1)));
  });
}

}  // namespace

std::optional<SparseTable> sparse_table_of(const Contraction& product) {
  if (product.rows || !is_float(product.factors[0].dtype())) return std::nullopt;
  for (const int side : {1, 0}) {
    const std::optional<double> density = density_of(product.factors[side]);
    if (!density || !product.is_tiled()) continue;
    const Value core = as_arranged(product.factors[side]).core;
    const Axes columns = product.free_axes(side);
    const Shape terms = picked(product.domain(), product.summed);
    const Shape results = picked(product.domain(), columns);
    if (contains(columns, 0) || contains(product.summed, 0) ||
        serried::product(concatenated(terms, results)) != serried::product(core.shape()))
      continue;
    const auto& hints = core.graph().hints;
    const double rows = estimate(picked(product.domain(), product.free_axes(1 - side)), hints);
    if (!pays_to_list_nonzeros(estimate(core.shape(), hints), rows)) continue;
    // With another axis of rows, those have a chance to be adjacent in memory.
    const bool has_channels = product.free_axes(1 - side).size() > 1;
    const double cost = cost_of_sparse_product(estimate(terms, hints), estimate(results, hints),
                                               *density, has_channels);
    if (cost < 1) return SparseTable{side, columns, *density, cost};
  }
  return std::nullopt;
}

bool is_cheap_product(Value value) {
  if (!value.is(kContract)) return false;
  const Contraction product(value);
  const auto table = sparse_table_of(product);
  const double terms = estimate(picked(product.domain(), product.summed), value.graph().hints);
  return product.is_shallow() || (table && pays_to_repeat_product(terms * table->cost));
}

std::vector<BufferId> list_nonzeros(Lowering& lowering, Value value, const SparseTable& table) {
  const Contraction contraction(value);
  const Shape& domain = contraction.domain();
  const Arranged arranged = as_arranged(contraction.factors[table.side]);
  const Size entries = product(arranged.core.shape());
  const auto add = [&](DType dtype, const Size& count) {
    return lowering.program().add_buffer({Storage::Temporary, dtype, {count}, value->origin});
  };
  std::vector lists{add(DType::I32, product(picked(domain, table.columns)) + 1),
                    add(DType::I32, entries), add(value.dtype(), entries)};
  lowering.add_step(AlgorithmCall{.algorithm = Algorithm::ListNonzeros,
                                  .operands = {lowering.buffer(arranged.core)},
                                  .results = {lists.begin(), lists.end()},
                                  .origin = value->origin,
                                  .steps = {steps_in(contraction.summed, arranged, domain),
                                            steps_in(table.columns, arranged, domain)}});

  constexpr int64_t kParts = 1 << 10;
  const Size all = product(domain);
  const Rewrite rewrite{value->origin, "skips the zeros of a constant", all,
                        floor_div(all * std::llround(table.density * kParts), kParts)};
  lowering.program().rewrites.push_back(rewrite);
  return lists;
}

std::vector<Expr> loads_of_lists(Lowering& lowering, Value value, const SparseTable& table,
                                 const std::vector<BufferId>& lists, const Index& index) {
  ExprPool& exprs = lowering.exprs();
  Expr column = exprs.integer(0);
  for (const int axis : table.columns)
    column = exprs.add(exprs.mul(column, exprs.size(value.operand(0).extent(axis))), index[axis]);
  const auto load = [&](int list, DType dtype, Expr at) {
    return exprs.load(lists[list], dtype, {at}, exprs.always());
  };
  return {load(0, DType::I32, column), load(0, DType::I32, exprs.add(column, exprs.integer(1))),
          load(1, DType::I32, exprs.integer(0)), load(2, value.dtype(), exprs.integer(0))};
}

}  // namespace serried
