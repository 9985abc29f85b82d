#include "compiler/loop_passes/shrink_buffers.h"

#include <map>

#include "core/algorithm.h"
#include "loops/alignment.h"

namespace serried {
namespace {

// Replaces the index `order[pos]` by `pos`. A block's elements may be scattered over the whole
// tensor, but their positions are contiguous, and so fit in a small buffer.
void index_by_position(Program& program, Kernel& kernel, const std::set<BufferId>& buffers) {
  ExprPool& exprs = program.exprs;
  const auto position_in = [&](Expr element) {
    return exprs.variable((element->variables & bit_of(kPartner)) != 0 ? kPartner : kPosition);
  };
  ExprRewriter rewrite(exprs, [&](Expr old, std::vector<Expr> operands) -> Expr {
    if (old->kind != ExprKind::Load || !buffers.contains(old->id)) return nullptr;
    operands[0] = position_in(operands[0]);
    return exprs.rebuild(old, std::move(operands));
  });
  for (Stage& stage : kernel.stages) {
    stage.rewrite(std::ref(rewrite));
    for (Store& store : stage.stores) {
      if (buffers.contains(store.buffer)) store.index[0] = position_in(store.index[0]);
    }
  }
}

}  // namespace

void shrink_buffers(Program& program) {
  std::map<BufferId, int> users;
  for (const Step& step : program.steps) {
    for (const BufferId buffer : footprint_of(program, step).buffers()) ++users[buffer];
  }
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr) continue;
    std::set<BufferId> by_element;
    for (const auto& [id, accesses] : accesses_of(*kernel)) {
      Buffer& buffer = program.buffers[id];
      const auto alignment = accesses.alignment();
      if (buffer.storage != Storage::Temporary || users[id] != 1 || !alignment ||
          alignment->axis != 0)
        continue;
      if (alignment->by == Alignment::By::Row) buffer.storage = Storage::RowScratch;
      if (alignment->by != Alignment::By::Element) continue;
      buffer.storage = Storage::ElementScratch;
      by_element.insert(id);
    }
    if (!by_element.empty()) index_by_position(program, *kernel, by_element);
  }
}

}  // namespace serried
