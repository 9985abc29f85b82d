#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/requirement.h"
#include "loops/stage.h"

namespace serried {

/// Where a buffer lives. The host is whoever calls the program and owns its tensors.
enum class Home : uint8_t {
  Given,           // an input or the result of a host call; the only kind with arbitrary strides
  Foreign,         // the same, but opaque to Serried; its shape lists the sizes that it reveals
  Exported,        // allocated by the host, to be returned or passed to a host call
  Temporary,       // allocated by the runtime
  RowScratch,      // exists only for the rows of the block that is running
  ElementScratch,  // likewise, for their positions
};

struct Buffer {
  Home home;
  DType dtype;
  Shape shape;
  Origin origin{};
  /// How the host sees an exported buffer: its shape there, and those axes from slowest to fastest.
  Shape host_shape{};
  std::vector<int> host_order{};

  bool is_scratch() const { return home == Home::RowScratch || home == Home::ElementScratch; }
  bool is_hosts() const { return home <= Home::Exported; }
};

/// Rows over elements. Row r holds the positions from bounds[r + 1] to bounds[r + 2]. Elements that
/// no row covers are in the margins, rows -1 and `rows`, where only per-element stages run.
struct Partition {
  BufferId bounds;
  std::optional<BufferId> order;  // the element at each position, if it is not the position itself
  Size elements;
  bool covers;

  bool operator==(const Partition&) const = default;
};

/// Stages that share one axis. The axis is cut into blocks, by sizes and bounds alone; blocks are
/// independent, and each runs all the stages in turn, while its data is in cache.
struct Kernel {
  Size rows = 1;
  std::optional<Partition> partition;
  std::vector<Stage> stages;
  std::vector<SymbolId> block_counts;  // bound at launch, to size the partials of reductions
};

/// A stable counting sort of `keys`, which makes a partition. A negative key counts from the end.
struct Grouping {
  BufferId keys;
  BufferId bounds;
  std::optional<BufferId> order;  // missing if only the counts are wanted
  std::set<CheckId> after;
  Origin origin;
};

/// A function of the host's. These run once each, in their original order.
struct HostCall {
  int function;
  std::vector<BufferId> operands;
  Shape sizes;
  BufferId result;
  Origin origin;
};

using Step = std::variant<Kernel, Grouping, HostCall>;

/// What a failed check says.
struct Failure {
  std::string problem;
  bool is_index;
  Origin origin;
};

/// Why a value goes through memory instead of staying inside one kernel.
struct Refusal {
  Origin producer;
  Origin consumer;
  std::string reason;

  auto operator<=>(const Refusal&) const = default;
};

struct Program {
  ExprPool exprs;
  std::vector<int64_t> hints;  // an example value for each symbol
  std::vector<Buffer> buffers;
  std::vector<Failure> failures;  // by CheckId
  std::vector<Requirement> requirements;
  std::vector<BufferId> inputs;
  std::vector<Step> steps;
  std::vector<BufferId> outputs;
  Shape output_sizes;
  std::set<Refusal> refusals;

  BufferId add_buffer(Buffer buffer);
  /// The element at the ragged level's position.
  Expr element(const Partition& partition);
  double estimated_bytes(BufferId buffer) const;
};

/// All that orders a step among the others.
struct Footprint {
  std::set<BufferId> reads;
  std::set<BufferId> writes;
  std::set<CheckId> after;
  std::set<CheckId> checks;
  std::set<SymbolId> symbols;
};

Footprint footprint_of(const Program& program, const Step& step);

/// The symbols that take their value from these buffers, unless they have one already.
std::set<SymbolId> revealed_symbols(const Program& program, const std::vector<BufferId>& buffers);

}  // namespace serried
