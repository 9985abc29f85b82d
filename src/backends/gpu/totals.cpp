#include "backends/gpu/totals.h"

#include <ranges>

#include "backends/gpu/arithmetic.h"
#include "core/algorithm.h"

namespace serried::gpu {

Totals::Totals(const Stage& stage, Source& source, Expressions& values)
    : source_(source), values_(values), members_(members_of(stage)) {}

std::vector<Totals::Member> Totals::members_of(const Stage& stage) {
  std::vector<Member> members;
  for (const Expr expr : post_order(stage.sinks())) {
    if (expr->kind != ExprKind::Reduce && expr->kind != ExprKind::Scan) continue;
    const bool decays = expr->operands.size() > 1;
    members.push_back({expr, expr->op, expr->operands[0], decays});
    if (decays) members.push_back({nullptr, ScalarOp::Mul, expr->operands[1], false});
  }
  return members;
}

int Totals::members_in(const Stage& stage) { return count_of(members_of(stage)); }

Totals::Tuple Totals::each(const std::function<std::string(int, std::string_view)>& text) const {
  Tuple tuple;
  for (const Member& member : members_)
    tuple.push_back(text(count_of(tuple), memory_type(member.term->dtype)));
  return tuple;
}

Totals::Tuple Totals::start(std::string_view name) {
  return each([&](int i, std::string_view type) {
    source_.line("{} {}{} = {};", type, name, i,
                 constant(identity_of(members_[i].op, members_[i].term->dtype)));
    return fmt::format("{}{}", name, i);
  });
}

Totals::Tuple Totals::terms() {
  return map_each(members_, [&](const Member& member) { return values_.value(member.term); });
}

Totals::Tuple Totals::partial(std::string_view at) const {
  return each([&](int i, std::string_view type) {
    return fmt::format("((GLOBAL {}*)(partials + {} * slots))[{}]", type, i, at);
  });
}

void Totals::declare_shared() {
  for (int i = 0; i < count_of(members_); ++i)
    source_.line("SHARED {} shared{}[{}];", memory_type(members_[i].term->dtype), i,
                 source_.threads());
}

Totals::Tuple Totals::shared(std::string_view at) const {
  return each([&](int i, std::string_view) { return fmt::format("shared{}[{}]", i, at); });
}

void Totals::assign(const Tuple& to, const Tuple& from) {
  for (size_t i = 0; i < to.size(); ++i) source_.line("{} = {};", to[i], from[i]);
}

void Totals::absorb(int member, const Tuple& to, const Tuple& from) {
  const auto& [aggregate, op, term, decays] = members_[member];
  const auto update = [&, dtype = term->dtype](ScalarOp by, const std::string& operand) {
    source_.line("{} = {};", to[member], operation(by, dtype, {to[member], operand}));
  };
  if (decays) update(ScalarOp::Mul, from[member + 1]);
  update(op, from[member]);
}

void Totals::absorb(const Tuple& to, const Tuple& from) {
  for (int i = 0; i < count_of(members_); ++i) absorb(i, to, from);
}

// Kahan summation, which needs no float64. The compensation is reset when the sum is not finite, as
// inf - inf would turn an infinite total into NaN.
void Totals::absorb_compensated(const Tuple& to, const Tuple& lost, const Tuple& from) {
  for (int i = 0; i < count_of(members_); ++i) {
    if (members_[i].op != ScalarOp::Add || members_[i].term->dtype != DType::F32) {
      absorb(i, to, from);
      continue;
    }
    source_.line("const f32 term{0} = {1} + {2}, sum{0} = {3} + term{0};", i, from[i], lost[i],
                 to[i]);
    source_.line("{1} = isfinite(sum{0}) ? term{0} - (sum{0} - {2}) : 0;", i, lost[i], to[i]);
    source_.line("{} = sum{};", to[i], i);
  }
}

void Totals::define(const Tuple& before, const Tuple& after) {
  for (int i = 0; i < count_of(members_); ++i) {
    const Expr aggregate = members_[i].aggregate;
    // An `id` other than 0 marks an exclusive scan.
    if (aggregate != nullptr) values_.define(aggregate, aggregate->id != 0 ? before[i] : after[i]);
  }
}

}  // namespace serried::gpu
