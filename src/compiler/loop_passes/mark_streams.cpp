#include "compiler/loop_passes/mark_streams.h"

#include <ranges>

#include "core/algorithm.h"
#include "cost/products.h"
#include "loops/alignment.h"

namespace serried {
namespace {

/// The size from which a result should bypass the caches.
using Threshold = std::function<int64_t(BufferId result)>;

Threshold threshold_for(const Program& program, const Kernel& kernel, const CostModel& costs) {
  Footprint footprint = footprint_of(program, kernel);
  footprint.reads.merge(footprint.writes);
  double touched = 1;
  for (const BufferId id : footprint.reads)
    touched += program.buffers[id].is_scratch() ? 0 : program.estimated_bytes(id);
  return [&, touched](BufferId result) {
    return costs.least_streamed_bytes(program.estimated_bytes(result) / touched);
  };
}

/// Makes the kernel write `result` to a scratch buffer as well, and redirects its loads to that
/// copy.
void read_from_a_copy(Program& program, Kernel& kernel, BufferId result) {
  const Buffer like = program.buffers[result];
  const BufferId copy =
      program.add_buffer({Storage::RowScratch, like.dtype, like.shape, like.origin});
  ExprRewriter redirected(program.exprs, [&](Expr old, const std::vector<Expr>& operands) -> Expr {
    if (old->kind != ExprKind::Load || old->id != result) return nullptr;
    return program.exprs.load(copy, old->dtype, first_n(operands, operands.size() - 1),
                              operands.back());
  });
  for (Stage& stage : kernel.stages) {
    stage.rewrite(std::ref(redirected));
    for (Store store : std::vector(stage.stores)) {
      if (std::exchange(store.buffer, copy) == result) stage.stores.push_back(store);
    }
  }
}

/// The buffers whose elements may be written more than once: by two steps, or by a stage that
/// updates them rather than fills them.
std::set<BufferId> revised_buffers(const Program& program) {
  std::set<BufferId> written;
  std::set<BufferId> revised;
  for (const Step& step : program.steps) {
    for (const BufferId id : footprint_of(program, step).writes) {
      if (!written.insert(id).second) revised.insert(id);
    }
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr) continue;
    for (const Stage& stage : kernel->stages) {
      for (const Store& store : stage.stores) {
        if (store.combine || stage.has(Role::Ordered) || stage.selects())
          revised.insert(store.buffer);
      }
    }
  }
  return revised;
}

// A result that its own kernel reads back cannot bypass the caches, and with ordinary stores each
// of its cache lines is fetched from memory only to be overwritten. Reading from a scratch copy
// lets the result stream.
void copy_what_is_read_back(Program& program, Kernel& kernel, const std::set<BufferId>& revised,
                            const Threshold& least_streamed) {
  const Footprint footprint = footprint_of(program, kernel);
  const AccessesByBuffer accesses = accesses_of(kernel);
  for (const BufferId id : footprint.writes) {
    if (program.buffers[id].storage == Storage::Exported && footprint.reads.contains(id) &&
        !revised.contains(id) && accesses.at(id).alignment() == Alignment{0, Alignment::By::Row} &&
        program.estimated_bytes(id) >= static_cast<double>(least_streamed(id)))
      read_from_a_copy(program, kernel, id);
  }
}

void mark_results(const Program& program, Kernel& kernel, const Threshold& least_streamed) {
  const std::set<BufferId> read = footprint_of(program, kernel).reads;
  for (Stage& stage : kernel.stages) {
    for (Store& store : stage.stores) {
      if (program.buffers[store.buffer].storage == Storage::Exported && !stage.selects() &&
          !kernel.overwrites && !read.contains(store.buffer))
        store.streams_from = least_streamed(store.buffer);
    }
  }
}

/// Whether the stage loads the buffer only at constant indices of a wide axis, as in x[row, 0].
/// That touches few of its cache lines, so the buffer is still cold for the next stage.
bool only_samples(const Program& program, const Stage& stage, BufferId id) {
  const Buffer& buffer = program.buffers[id];
  const auto is_sample = [&](Expr load) {
    const Index index = load->indices();
    return std::ranges::any_of(std::views::iota(0, count_of(index)), [&](int axis) {
      const double bytes = estimate(buffer.shape[axis], program.hints) * bytes_of(buffer.dtype);
      return index[axis]->as_integer() && skips_lines(bytes);
    });
  };
  std::vector<Expr> loads = post_order(stage.sinks());
  std::erase_if(loads, [&](Expr expr) { return expr->kind != ExprKind::Load || expr->id != id; });
  return !loads.empty() && std::ranges::all_of(loads, is_sample);
}

/// Whether the kernel only moves through its buffers in order, with no pause in which a processor's
/// own prefetcher would lose the lead. Further prefetches would then just take up the queues.
bool only_streams(const Kernel& kernel) {
  const auto is_gather = [](Expr expr) {
    return expr->kind == ExprKind::Load && std::ranges::any_of(expr->indices(), &ExprNode::loads);
  };
  return !kernel.partition && std::ranges::all_of(kernel.stages, [&](const Stage& stage) {
    return !stage.has(Role::Reduced) && !stage.has(Role::Ordered) &&
           !is_heavy(cost_of(stage.sinks())) &&
           std::ranges::none_of(post_order(stage.sinks()), is_gather);
  });
}

void mark_cold(const Program& program, Kernel& kernel) {
  std::set<BufferId> warm;
  for (Stage& stage : kernel.stages) {
    for (const BufferId buffer : stage.buffers()) {
      if (warm.contains(buffer) || program.buffers[buffer].is_scratch()) continue;
      stage.cold.insert(buffer);
      if (!only_samples(program, stage, buffer)) warm.insert(buffer);
    }
  }
}

bool have_same_iterations(const Stage& a, const Stage& b) {
  const auto iterations = [](const Level& level) {
    return std::tuple(level.kind, level.variable, level.end);
  };
  return std::ranges::equal(a.levels, b.levels, {}, iterations, iterations);
}

/// The stage's sequential reads of cold buffers: unguarded loads that are indexed by exactly its
/// loop variables, starting with the row or the position.
std::vector<Expr> streams_of(ExprPool& exprs, const Stage& stage) {
  Index each;
  for (const Level& level : stage.levels) {
    if (level.kind == LevelKind::Ragged) each.clear();
    each.push_back(exprs.variable(level.variable));
  }
  std::vector<Expr> loads = post_order(stage.sinks());
  std::erase_if(loads, [&](Expr load) {
    return load->kind != ExprKind::Load || load->is_guarded() || !stage.cold.contains(load->id) ||
           load->indices() != each || each.empty() || each[0]->id >= kFirstDense;
  });
  return loads;
}

/// The variable that says which of a block's rows or elements a stage is at.
Expr leading_variable(ExprPool& exprs, const Stage& stage) {
  return exprs.variable(stage.find(LevelKind::Ragged) != nullptr ? kPosition : kRow);
}

/// Shifts `load` ahead by so many rows or positions.
Expr shifted(ExprPool& exprs, Expr load, const Stage& stage, Expr distance) {
  Index index = load->indices();
  for (Expr& at : index) {
    if (at == leading_variable(exprs, stage)) at = exprs.add(at, distance);
  }
  return exprs.load(load->id, load->dtype, index, exprs.always());
}

/// Shifts `load` ahead by the length of the current block, in rows or in positions.
Expr in_next_block(ExprPool& exprs, Expr load, const Stage& stage) {
  const auto start_of = [&](BlockField field) {
    const Level* ragged = stage.find(LevelKind::Ragged);
    return ragged == nullptr
               ? exprs.block(field)
               : substitute(exprs, ragged->begin, exprs.variable(kRow), exprs.block(field));
  };
  return shifted(exprs, load, stage,
                 exprs.sub(start_of(BlockField::End), start_of(BlockField::Begin)));
}

// Lets the most compute-heavy stage with the same loops prefetch each stage's streams for the next
// block. Otherwise memory would sit idle during the arithmetic, and the next block would start by
// waiting for it.
void overlap_with_arithmetic(ExprPool& exprs, Kernel& kernel, size_t most_streams) {
  const auto costs =
      map_each(kernel.stages, [](const Stage& stage) { return cost_of(stage.sinks()); });
  const auto cost = [&](const Stage* stage) { return costs[stage - kernel.stages.data()]; };
  for (Stage& waiting : kernel.stages) {
    Stage* busiest = &waiting;
    for (Stage& other : kernel.stages) {
      if (!other.has(Role::Ordered) && !other.product && !other.selects() &&
          have_same_iterations(waiting, other) && cost(&other) > cost(busiest))
        busiest = &other;
    }
    if (busiest == &waiting || !is_heavy(cost(busiest))) continue;
    for (const Expr load : streams_of(exprs, waiting)) {
      if (busiest->upcoming.size() < most_streams)
        busiest->upcoming.push_back(in_next_block(exprs, load, waiting));
    }
  }
}

/// The cold buffers of which a stage reads or writes just the block's own rows or elements, each
/// with the axis of those. A factor of a product may have them on a later axis, if it is a
/// transpose.
std::map<BufferId, int> buffers_in_order(Program& program, const Stage& stage) {
  std::map<BufferId, int> buffers;
  const auto add = [&](BufferId id, const Index& index) {
    const Buffer& buffer = program.buffers[id];
    const int axis = place_of(leading_variable(program.exprs, stage), index);
    if (!stage.cold.contains(id) || index.size() < 2 ||
        axis >= (stage.product ? count_of(index) : 1))
      return;
    const double each =
        estimate(buffer.shape, program.hints) / estimate(buffer.shape[axis], program.hints);
    if (each * bytes_of(buffer.dtype) <= kWidestStreamBehindProduct) buffers.emplace(id, axis);
  };
  for (const Expr load : post_order(stage.sinks())) {
    if (load->kind == ExprKind::Load) add(load->id, load->indices());
  }
  for (const Store& store : stage.stores) add(store.buffer, store.index);
  return buffers;
}

/// Shifts `load` to what a product reads next. A sum of rows that is alone in its kernel has blocks
/// too long to wait in the cache, so it looks one chunk ahead.
Expr next_for(ExprPool& exprs, Expr load, const Stage& product, bool is_alone) {
  return is_alone && product.find(LevelKind::Outer)->role == Role::Reduced
             ? shifted(exprs, load, product, exprs.integer(kTermsInChunk))
             : in_next_block(exprs, load, product);
}

// A product leaves the memory idle, so it fetches what the stages after it will read or write, up
// to its own operands in the next block. A result that is fetched so need not bypass the caches.
void overlap_with_products(Program& program, Kernel& kernel) {
  ExprPool& exprs = program.exprs;
  const int count = count_of(kernel.stages);
  for (int waiting = 0; waiting < count; ++waiting) {
    Stage& stage = kernel.stages[waiting];
    const Expr variable = leading_variable(exprs, stage);
    for (const auto [id, axis] : buffers_in_order(program, stage)) {
      for (int earlier = waiting - 1; earlier >= waiting - count; --earlier) {
        Stage& product = kernel.stages[(earlier + count) % count];
        if (!product.product || product.tells_rows_apart() ||
            leading_variable(exprs, product) != variable ||
            product.upcoming.size() == kMostStreamsBehindProduct)
          continue;
        const Buffer& buffer = program.buffers[id];
        Index index(buffer.shape.size(), exprs.integer(0));
        index[axis] = variable;
        const Expr load = exprs.load(id, buffer.dtype, index, exprs.always());
        product.upcoming.push_back(earlier < 0 ? next_for(exprs, load, product, count == 1) : load);
        if (axis > 0) break;
        stage.cold.erase(id);
        for (Store& store : stage.stores) {
          if (store.buffer == id) store.streams_from.reset();
        }
        break;
      }
    }
  }
}

}  // namespace

void mark_streams(Program& program, const CostModel& costs) {
  const std::set<BufferId> revised = revised_buffers(program);
  for (Step& step : program.steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      const Threshold least_streamed = threshold_for(program, *kernel, costs);
      if (std::ranges::none_of(kernel->stages,
                               [](const Stage& one) { return one.product.has_value(); }))
        copy_what_is_read_back(program, *kernel, revised, least_streamed);
      mark_results(program, *kernel, least_streamed);
      if (!only_streams(*kernel)) mark_cold(program, *kernel);
      overlap_with_products(program, *kernel);
      overlap_with_arithmetic(program.exprs, *kernel, costs.most_upcoming_streams());
    }
  }
}

}  // namespace serried
