#include "loops/stage.h"

#include "core/algorithm.h"

namespace serried {

void Stage::add_origin(const Origin& origin) {
  if (!contains(origins, origin)) origins.push_back(origin);
}

const Level* Stage::find(LevelKind kind) const {
  const auto found = std::ranges::find(levels, kind, &Level::kind);
  return found == levels.end() ? nullptr : &*found;
}

bool Stage::has(Role role) const {
  return std::ranges::find(levels, role, &Level::role) != levels.end();
}

bool Stage::has_backend_split() const {
  return std::ranges::any_of(levels, &Level::is_split_by_backend);
}

bool Stage::is_nested() const {
  return contains(map_each(levels, &Level::variable), kPartner) ||
         contains(map_each(expressions(), &ExprNode::kind), ExprKind::InnerReduce);
}

bool Stage::aggregates_by(ScalarOp op) const {
  return std::ranges::any_of(post_order(sinks()), [&](Expr expr) {
    return (expr->kind == ExprKind::Reduce || expr->kind == ExprKind::Scan) && expr->op == op;
  });
}

bool Stage::is_per_element() const {
  const Level* ragged = find(LevelKind::Ragged);
  return ragged != nullptr && ragged->role != Role::Reduced;
}

bool Stage::tells_rows_apart() const {
  const Level* ragged = find(LevelKind::Ragged);
  if (ragged == nullptr) return false;
  if (contains(map_each(levels, &Level::variable), kPartner)) return true;
  const auto uses_row = [](Expr sink) { return (sink->variables & bit_of(kRow)) != 0; };
  return ragged->role != find(LevelKind::Outer)->role || std::ranges::any_of(sinks(), uses_row);
}

std::vector<Stage::Access> Stage::accesses() const {
  std::vector<Access> all;
  for (const Expr expr : post_order(sinks())) {
    if (expr->kind == ExprKind::Load)
      all.push_back({expr->operands[0], expr->dtype, expr->id, false, expr->is_guarded()});
  }
  for (const Store& store : stores)
    all.push_back({store.index[0], store.value->dtype, store.buffer, true});
  return all;
}

std::vector<Expr> Stage::sinks() const {
  std::vector<Expr> roots;
  for (const Store& store : stores) {
    roots.insert(roots.end(), store.index.begin(), store.index.end());
    roots.push_back(store.value);
  }
  for (const Check& check : checks) {
    roots.push_back(check.condition);
    roots.insert(roots.end(), check.reported.begin(), check.reported.end());
  }
  return roots;
}

std::vector<Expr> Stage::expressions() const {
  std::vector<Expr> roots = sinks();
  for (const Level& level : levels) roots.insert(roots.end(), {level.begin, level.end});
  if (product) roots.insert(roots.end(), product->nonzeros.begin(), product->nonzeros.end());
  return post_order(roots);
}

std::vector<Expr> Stage::expressions_with_hints() const {
  return post_order(concatenated(expressions(), upcoming));
}

std::set<BufferId> Stage::reads() const {
  std::set<BufferId> buffers;
  for (const Expr expr : expressions()) {
    if (expr->kind == ExprKind::Load) buffers.insert(expr->id);
  }
  for (const Store& store : stores) {
    if (store.combine) buffers.insert(store.buffer);
  }
  return buffers;
}

std::set<BufferId> Stage::buffers() const {
  std::set<BufferId> buffers = reads();
  for (const Store& store : stores) buffers.insert(store.buffer);
  return buffers;
}

void Stage::rewrite(const std::function<Expr(Expr)>& rule) {
  for (Level& level : levels) {
    level.begin = rule(level.begin);
    level.end = rule(level.end);
  }
  for (Expr& load : upcoming) load = rule(load);
  if (product) product->nonzeros = map_each(product->nonzeros, std::cref(rule));
  for (Store& store : stores) {
    for (Expr& index : store.index) index = rule(index);
    store.value = rule(store.value);
  }
  for (Check& check : checks) {
    check.condition = rule(check.condition);
    for (Expr& value : check.reported) value = rule(value);
  }
}

}  // namespace serried
