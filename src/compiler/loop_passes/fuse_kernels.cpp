#include "compiler/loop_passes/fuse_kernels.h"

#include <map>

#include "compiler/loop_passes/step_graph.h"
#include "core/algorithm.h"
#include "cost/effort.h"
#include "loops/alignment.h"

namespace serried {
namespace {

using Reason = std::optional<std::string_view>;

template <class Item>
bool overlap(const std::set<Item>& a, const std::set<Item>& b) {
  if (a.size() > b.size()) return overlap(b, a);
  return std::ranges::any_of(a, [&](const Item& item) { return b.contains(item); });
}

/// A set of kernels that are to be fused, with the facts that decide whether it can fuse with
/// another.
struct Group {
  Group(const Kernel& kernel, Footprint touched, bool updates)
      : rows(kernel.rows),
        partition(kernel.partition),
        footprint(std::move(touched)),
        accesses(accesses_of(kernel)),
        stages(count_of(kernel.stages)),
        has_axis(kernel.stages.back().find(LevelKind::Outer) != nullptr),
        has_backend_split(std::ranges::any_of(kernel.stages, &Stage::has_backend_split)),
        has_large_blocks(kernel.least_block_size != 0),
        updates(updates),
        reads_other_blocks(std::ranges::any_of(footprint.writes, [&](BufferId buffer) {
          return footprint.reads.contains(buffer) && !accesses.at(buffer).alignment();
        })) {}

  void absorb(Group other) {
    if (!partition) partition = other.partition;
    footprint.reads.merge(other.footprint.reads);
    footprint.writes.merge(other.footprint.writes);
    footprint.after.merge(other.footprint.after);
    footprint.checks.merge(other.footprint.checks);
    for (const auto& [buffer, more] : other.accesses) add_accesses(accesses, buffer, more);
    stages += other.stages;
  }

  Size rows;
  std::optional<Partition> partition;
  Footprint footprint;
  AccessesByBuffer accesses;
  int stages;
  bool has_axis;
  bool has_backend_split;
  bool has_large_blocks;
  bool updates;  // it overwrites a buffer
  // It reads a buffer that it also writes, and not block by block. A serial scatter does so.
  bool reads_other_blocks;
};

/// Whether, in every buffer that passes data between `a` and `b`, each block keeps to its own part.
/// Blocks do not synchronise between stages, so otherwise one could read what another has not yet
/// written.
bool are_aligned(const Group& a, const Group& b) {
  if (a.accesses.size() > b.accesses.size()) return are_aligned(b, a);
  const auto either = [&](std::set<BufferId> Footprint::* kind, BufferId buffer) {
    return (a.footprint.*kind).contains(buffer) || (b.footprint.*kind).contains(buffer);
  };
  for (const auto& [buffer, own] : a.accesses) {
    const auto theirs = b.accesses.find(buffer);
    if (theirs == b.accesses.end() || !either(&Footprint::writes, buffer) ||
        !either(&Footprint::reads, buffer))
      continue;
    Accesses both = own;
    both.add(theirs->second);
    if (!both.alignment()) return false;
  }
  return !a.reads_other_blocks && !b.reads_other_blocks;
}

Reason why_illegal(const Group& a, const Group& b) {
  for (const auto& [first, second] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (second->partition && first->footprint.writes.contains(second->partition->bounds)) {
      return "the rows must be known before a loop over them starts";
    }
    if (overlap(first->footprint.checks, second->footprint.after)) {
      return "all indices are checked before any is used";
    }
  }
  if (a.updates || b.updates) return "an update in place runs by itself";
  if (a.partition && b.partition && a.partition != b.partition) {
    return "they walk the rows of different partitions";
  }
  if (a.rows != b.rows || a.has_axis != b.has_axis) return "they run along different axes";
  if (a.has_backend_split != b.has_backend_split)
    return "the back end gets a long reduction by itself";
  if (a.has_axis && !are_aligned(a, b)) return "the reader needs more than its own row";
  return std::nullopt;
}

Reason why_too_costly(const Group& a, const Group& b) {
  if (a.has_large_blocks || b.has_large_blocks) return "a scatter into many bins has few blocks";
  if (a.stages + b.stages > effort::kMostStages) return "a kernel is full";
  return std::nullopt;
}

// Fuses greedily. Producer-consumer pairs come first, largest buffer first, since fusing those
// saves the most memory traffic. They are retried until nothing changes, because one fusion can
// absorb the step that kept two other kernels apart. Then kernels that merely use the same buffer
// are fused, so that it is fetched once.
class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), steps_(program) {
    for (int step = 0; step < count_of(program.steps); ++step) {
      if (!std::holds_alternative<Kernel>(program.steps[step])) continue;
      groups_.try_emplace(step, kernel(step), steps_.footprint(step),
                          overwrites(program, program.steps[step]));
      for (const BufferId buffer : steps_.footprint(step).reads) {
        for (const int writer : writers_[buffer]) {
          // In the kernel of its operand, a recomputed value would be stored after all.
          if (!kernel(step).recomputes || kernel(writer).recomputes)
            handovers_.push_back({writer, step, buffer});
        }
        users_[buffer].push_back(step);
      }
      for (const BufferId buffer : steps_.footprint(step).writes) {
        writers_[buffer].push_back(step);
        users_[buffer].push_back(step);
      }
    }
    std::ranges::stable_sort(handovers_, std::greater(), [&](const Handover& handover) {
      return program.estimated_bytes(handover.buffer);
    });
  }

  void run() {
    for (bool changed = true; changed;) {
      changed = false;
      for (const Handover& handover : handovers_) changed |= fuse(handover.writer, handover.reader);
    }
    for (const auto& [buffer, users] : users_) {
      for (int later = 1; later < count_of(users); ++later) {
        for (int earlier = std::max(0, later - effort::kSiblingsTried); earlier < later;
             ++earlier) {
          fuse(users[earlier], users[later]);
        }
      }
    }
    record_refusals();
    program_.steps = map_each(steps_.schedule(), [&](int group) { return step_of(group); });
  }

 private:
  // A buffer that one kernel writes and a later kernel reads.
  struct Handover {
    int writer;
    int reader;
    BufferId buffer;
  };

  const Kernel& kernel(int step) const { return std::get<Kernel>(program_.steps[step]); }

  Reason why_apart(int a, int b) const {
    if (const Reason reason = why_illegal(groups_.at(a), groups_.at(b))) return reason;
    if (const Reason reason = why_too_costly(groups_.at(a), groups_.at(b))) return reason;
    if (steps_.distance(a, b) > effort::kFarthestFusion)
      return "they lie too far apart in the program";
    if (steps_.are_held_apart(a, b)) return "another step must run between them";
    return std::nullopt;
  }

  bool fuse(int first_step, int second_step) {
    const int a = steps_.group_of(first_step);
    const int b = steps_.group_of(second_step);
    if (a == b || why_apart(a, b)) return false;
    steps_.unite(a, b);
    groups_.at(std::min(a, b)).absorb(std::move(groups_.extract(std::max(a, b)).mapped()));
    return true;
  }

  void record_refusals() {
    for (const auto& [writer, reader, buffer] : handovers_) {
      const int a = steps_.group_of(writer);
      const int b = steps_.group_of(reader);
      if (const Reason reason = a == b ? std::nullopt : why_apart(a, b)) {
        program_.refusals.insert({program_.buffers[buffer].origin,
                                  kernel(reader).stages[0].origins[0], std::string(*reason)});
      }
    }
  }

  Step step_of(int group) const {
    if (!std::holds_alternative<Kernel>(program_.steps[group])) return program_.steps[group];
    Kernel fused{.rows = kernel(group).rows,
                 .partition = groups_.at(group).partition,
                 .least_block_size = kernel(group).least_block_size,
                 .overwrites = kernel(group).overwrites,
                 .undoes = kernel(group).undoes};
    for (const int member : steps_.members(group)) {
      fused.stages = concatenated(std::move(fused.stages), kernel(member).stages);
      fused.block_counts = concatenated(std::move(fused.block_counts), kernel(member).block_counts);
    }
    return fused;
  }

  Program& program_;
  StepGraph steps_;
  std::map<int, Group> groups_;
  std::map<BufferId, std::vector<int>> writers_;
  std::map<BufferId, std::vector<int>> users_;
  std::vector<Handover> handovers_;
};

}  // namespace

void fuse_kernels(Program& program) { Fuser(program).run(); }

}  // namespace serried
