#include "compiler/fuse_kernels.h"

#include <map>

#include "compiler/step_graph.h"
#include "core/algorithm.h"
#include "loops/alignment.h"

namespace serried {
namespace {

using Reason = std::optional<std::string_view>;

// Kernels that only read the same tensor are tried with this many of their neighbours.
constexpr int kSiblingsTried = 8;

template <class Item>
bool overlap(const std::set<Item>& a, const std::set<Item>& b) {
  return std::ranges::any_of(a, [&](const Item& item) { return b.contains(item); });
}

/// The kernels of a group, seen as one.
struct Group {
  Size rows;
  std::optional<Partition> partition{};
  std::vector<const Stage*> stages{};
  Footprint footprint{};
  bool has_large_blocks = false;

  bool has_axis() const { return stages.back()->find(LevelKind::Outer) != nullptr; }
};

Reason why_illegal(const Group& a, const Group& b) {
  for (const auto& [first, second] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (second->partition && first->footprint.writes.contains(second->partition->bounds)) {
      return "the rows must be known before a loop over them starts";
    }
    if (overlap(first->footprint.checks, second->footprint.after)) {
      return "all indices are checked before any is used";
    }
  }
  if (a.partition && b.partition && a.partition != b.partition) {
    return "they walk the rows of different partitions";
  }
  if (a.rows != b.rows || a.has_axis() != b.has_axis()) return "they run along different axes";
  const auto is_long = [](const Group& group) {
    return std::ranges::any_of(group.stages, &Stage::has_long_reduction);
  };
  if (is_long(a) != is_long(b)) return "the back end gets a long reduction by itself";
  if (a.has_large_blocks || b.has_large_blocks) return "a scatter into many bins has few blocks";
  if (!a.has_axis()) return std::nullopt;

  const auto stages = concatenated(a.stages, b.stages);
  for (const Group* writer : {&a, &b}) {
    for (const BufferId buffer : writer->footprint.writes) {
      const bool is_read = a.footprint.reads.contains(buffer) || b.footprint.reads.contains(buffer);
      if (is_read && !common_alignment(stages, buffer, a.partition ? a.partition : b.partition)) {
        return "the reader needs more than its own row";
      }
    }
  }
  return std::nullopt;
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), steps_(program) {
    for (int step = 0; step < count_of(program.steps); ++step) {
      if (!std::holds_alternative<Kernel>(program.steps[step])) continue;
      for (const BufferId buffer : steps_.footprint(step).reads) {
        for (const int writer : writers_[buffer]) handovers_.push_back({writer, step, buffer});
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
        for (int earlier = std::max(0, later - kSiblingsTried); earlier < later; ++earlier) {
          fuse(users[earlier], users[later]);
        }
      }
    }
    record_refusals();
    program_.steps = map_each(steps_.schedule(), [&](int group) { return step_of(group); });
  }

 private:
  struct Handover {
    int writer;
    int reader;
    BufferId buffer;
  };

  const Kernel& kernel(int step) const { return std::get<Kernel>(program_.steps[step]); }

  Group gathered(int group) const {
    Group all{kernel(group).rows};
    for (const int member : steps_.members(group)) {
      if (kernel(member).partition) all.partition = kernel(member).partition;
      all.has_large_blocks |= kernel(member).least_block != 0;
      for (const Stage& stage : kernel(member).stages) all.stages.push_back(&stage);
      Footprint footprint = steps_.footprint(member);
      all.footprint.reads.merge(footprint.reads);
      all.footprint.writes.merge(footprint.writes);
      all.footprint.after.merge(footprint.after);
      all.footprint.checks.merge(footprint.checks);
    }
    return all;
  }

  Reason why_apart(int a, int b) const {
    if (const Reason reason = why_illegal(gathered(a), gathered(b))) return reason;
    if (steps_.are_held_apart(a, b)) return "another step must run between them";
    return std::nullopt;
  }

  bool fuse(int first_step, int second_step) {
    const int a = steps_.group_of(first_step);
    const int b = steps_.group_of(second_step);
    if (a == b || why_apart(a, b)) return false;
    steps_.unite(a, b);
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
                 .partition = gathered(group).partition,
                 .least_block = kernel(group).least_block};
    for (const int member : steps_.members(group)) {
      fused.stages = concatenated(std::move(fused.stages), kernel(member).stages);
      fused.block_counts = concatenated(std::move(fused.block_counts), kernel(member).block_counts);
    }
    return fused;
  }

  Program& program_;
  StepGraph steps_;
  std::map<BufferId, std::vector<int>> writers_;
  std::map<BufferId, std::vector<int>> users_;
  std::vector<Handover> handovers_;
};

}  // namespace

void fuse_kernels(Program& program) { Fuser(program).run(); }

}  // namespace serried
