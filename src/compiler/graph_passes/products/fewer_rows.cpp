#include "compiler/graph_passes/products/fewer_rows.h"

#include "compiler/graph_passes/products/evaluation.h"
#include "cost/products.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried::algebra {
namespace {

/// The multiply-adds that the order does for each value of `target`, outside the loop of edges.
double work_for_each(Label target, const Term& term, const Part& part,
                     std::span<const int64_t> hints) {
  double work = 0;
  LabelSet domain = 0;
  for (const Part& operand : part.operands) {
    work += work_for_each(target, term, operand, hints);
    domain |= operand.labels;
  }
  if (part.is_on_edges || (domain & bit_of(target)) == 0) return work;
  return work + estimate(term.shape_of(members_of(domain & ~bit_of(target))), hints);
}

bool is_left_open(const Link& link, const Term& term, const Part& whole,
                  const std::set<Size>& looped) {
  const Graph& graph = link.index.graph();
  const Size& rows = term.extents[link.target];
  const Size edges = term.extent_of(term.edges);
  const auto is_positive = [](const Size::Term& one) { return one.coefficient >= 0; };
  if (link.is_partial() || std::ranges::all_of((edges - rows).terms(), is_positive) ||
      (edges - rows).as_constant())
    return false;
  std::set<SymbolId> symbols;
  edges.collect_symbols(symbols);
  const bool is_guessed =
      std::ranges::any_of(symbols, [&](SymbolId id) { return graph.symbols[id].most.has_value(); });
  return pays_to_decide_in_each_call(work_for_each(link.target, term, whole, graph.hints),
                                     rows.as_constant(), looped.contains(rows) && !is_guessed);
}

Value with_choice(Term term, int place, const Evaluate& evaluate) {
  Link& link = term.links[place];
  Graph& graph = link.index.graph();
  const Value keys = keys_of(link, term);
  const Size& edges = keys.extent(0);
  const Size rows = std::exchange(term.extents[link.target], min(term.extents[link.target], edges));
  const Size& fewer = term.extents[link.target];
  const Value has_fewer_rows = size_value(graph, rows - edges) <= 0;
  const Value picked = where(has_fewer_rows, iota(graph, {fewer}, 0), slice(keys, 0, 0, fewer));
  link.index = where(has_fewer_rows, keys, iota(graph, {edges}, 0));

  for (Factor& factor : term.factors) {
    const Labels labels = factor.labels();
    if (!contains(labels, link.target)) continue;
    const int axis = place_of(link.target, labels);
    Term as_it_was = term;
    as_it_was.extents[link.target] = rows;
    const Shape shape = term.shape_of(labels);
    const Placement placement{shape,
                              with_replaced(axes_from(0, count_of(shape)), axis, kNoAxis),
                              {arrange(picked, {axis}, shape)}};
    factor.value = gather(labelled_view(factor, as_it_was), placement);
    factor.subscripts = map_each(labels, [](Label label) { return Subscript{{label}}; });
  }
  const Value result = evaluate(term);
  if (!contains(term.result_labels(), link.target)) return result;

  // The result was to be summed into the rows. If it is for each edge, that is still to do.
  const Size unsummed = edges * min(1, max(0, rows - edges));
  const Value sums =
      reduce_rows(slice(result, 0, 0, unsummed),
                  Rows::grouped_by(slice(keys, 0, 0, unsummed), rows), ScalarOp::Add);
  return gather_where(has_fewer_rows, result, rows_at(result.shape(), iota(graph, {rows}, 0))) +
         sums;
}

}  // namespace

Value on_fewer_rows(const Term& term, const Part& whole, const std::set<Size>& looped,
                    const Evaluate& evaluate) {
  const std::function<Value(const Term&, int)> from = [&](const Term& so_far, int place) {
    if (place == count_of(so_far.links)) return evaluate(so_far);
    const auto rest = [&](const Term& next) { return from(next, place + 1); };
    return is_left_open(term.links[place], term, whole, looped) ? with_choice(so_far, place, rest)
                                                                : rest(so_far);
  };
  return from(term, 0);
}

}  // namespace serried::algebra
