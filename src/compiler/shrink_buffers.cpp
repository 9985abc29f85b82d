#include "compiler/shrink_buffers.h"

#include <map>

#include "core/algorithm.h"
#include "loops/alignment.h"

namespace serried {
namespace {

// Scratch lists a block's elements by position, wherever they lie in the tensor.
void index_by_position(Program& program, Kernel& kernel, BufferId buffer) {
  ExprPool& exprs = program.exprs;
  const Expr position = exprs.variable(kPosition);
  ExprRewriter rewrite(exprs, [&](Expr old, std::vector<Expr> operands) -> Expr {
    if (old->kind != ExprKind::Load || old->id != buffer) return nullptr;
    operands[0] = position;
    return exprs.rebuild(old, std::move(operands));
  });
  for (Stage& stage : kernel.stages) {
    stage.rewrite(std::ref(rewrite));
    for (Store& store : stage.stores) {
      if (store.buffer == buffer) store.index[0] = position;
    }
  }
}

}  // namespace

void shrink_buffers(Program& program) {
  std::map<BufferId, std::set<Step*>> users;
  for (Step& step : program.steps) {
    const Footprint footprint = footprint_of(program, step);
    for (const BufferId buffer : footprint.reads) users[buffer].insert(&step);
    for (const BufferId buffer : footprint.writes) users[buffer].insert(&step);
  }
  for (const auto& [id, steps] : users) {
    Buffer& buffer = program.buffers[id];
    auto* kernel = std::get_if<Kernel>(*steps.begin());
    if (buffer.home != Home::Temporary || steps.size() != 1 || kernel == nullptr) continue;
    const auto stages = map_each(kernel->stages, [](const Stage& stage) { return &stage; });
    const auto alignment = common_alignment(stages, id, kernel->partition);
    if (!alignment || alignment->axis != 0 || alignment->by == Alignment::By::Number) continue;
    const bool by_element = alignment->by == Alignment::By::Element;
    buffer.home = by_element ? Home::ElementScratch : Home::RowScratch;
    if (by_element) index_by_position(program, *kernel, id);
  }
}

}  // namespace serried
