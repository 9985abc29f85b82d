#include "compiler/shrink_buffers.h"

#include <map>
#include <ranges>

#include "core/algorithm.h"
#include "loops/alignment.h"

namespace serried {
namespace {

void remove_dead_stores(Program& program) {
  std::set<BufferId> read;
  std::set<SymbolId> used;
  for (const Size& size : program.output_sizes) size.collect_symbols(used);
  for (const Requirement& requirement : program.requirements) used.merge(requirement.symbols());
  for (Step& step : std::views::reverse(program.steps)) {
    const auto* measurement = std::get_if<Measurement>(&step);
    if (measurement != nullptr && !used.contains(measurement->symbol)) step = Kernel{};
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      for (Stage& stage : std::views::reverse(kernel->stages)) {
        std::erase_if(stage.stores, [&](const Store& store) {
          return program.buffers[store.buffer].home == Home::Temporary &&
                 !read.contains(store.buffer);
        });
        read.merge(stage.reads());
      }
      std::erase_if(kernel->stages, [](const Stage& stage) { return stage.sinks().empty(); });
    }
    Footprint footprint = footprint_of(program, step);
    read.merge(footprint.reads);
    used.merge(footprint.symbols);
  }
  std::erase_if(program.steps, [](const Step& step) {
    return std::holds_alternative<Kernel>(step) && std::get<Kernel>(step).stages.empty();
  });
}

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
  remove_dead_stores(program);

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
