#pragma once

#include <limits>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/requirement.h"
#include "loops/stage.h"

namespace serried {

/// Where a buffer lives. The host is whoever calls the program and owns its tensors.
enum class Storage : uint8_t {
  Given,           // an input or the result of a host call, with any strides; it is only read
  Updated,         // an input, with any strides, that the program writes in place
  Foreign,         // like Given, but opaque; its shape lists the sizes that it reveals
  Exported,        // allocated by the host, to be returned or passed to a host call
  Temporary,       // allocated by the runtime
  RowScratch,      // exists only for the rows of the block that is running
  ElementScratch,  // likewise, for their positions
};

struct Buffer {
  Storage storage;
  DType dtype;
  Shape shape;
  Origin origin{};
  /// How the host sees an exported buffer: its shape there, and those axes from slowest to fastest.
  Shape host_shape{};
  std::vector<int> host_order{};
  /// Whether it is a vector of positions in itself, which need only be as wide as its length.
  bool is_order = false;

  /// As it lies in memory. A load still gives `dtype`.
  DType held_dtype(std::span<const int64_t> symbols) const {
    return is_order && shape[0].evaluate(symbols) <= std::numeric_limits<int32_t>::max()
               ? DType::I32
               : dtype;
  }
  bool is_scratch() const {
    return storage == Storage::RowScratch || storage == Storage::ElementScratch;
  }
  bool is_strided() const { return storage <= Storage::Updated; }
  bool is_hosts() const { return storage <= Storage::Exported; }
};

/// Rows over elements. Elements that no row covers are in the margins, rows -1 and `rows`, where
/// only per-element stages run.
struct Partition {
  // The bounds are 0, the offsets, and the number of elements. So row r, or margin r, holds the
  // positions from bounds[r + kStart] to bounds[r + kEnd].
  static constexpr int kStart = 1;
  static constexpr int kEnd = 2;
  static constexpr int kExtraBounds = 3;  // beyond one for each row

  BufferId bounds;
  std::optional<BufferId> order;  // the element at each position, if it is not the position itself
  Size elements;
  bool covers;

  bool operator==(const Partition&) const = default;
};

/// How a kernel runs a row that is too long for one thread: in pieces, one phase after another.
struct LongRowPlan {
  struct Phase {
    Stage stage;
    bool for_each_piece;
  };
  std::vector<Phase> phases;
  std::vector<BufferId> partials;  // which exist only while such a row runs
  // Bound for each piece.
  SymbolId piece_count;
  SymbolId piece;
  SymbolId first_position;
  SymbolId end_position;
};

/// Stages that share one axis. The axis is cut into blocks, by sizes and bounds alone; blocks are
/// independent, and each runs all the stages in order, while its data is in cache.
struct Kernel {
  Size rows = 1;
  std::optional<Partition> partition{};
  std::vector<Stage> stages{};
  std::vector<SymbolId> block_counts{};  // bound at launch, to size the partials of reductions
  std::optional<LongRowPlan> long_rows{};
  Size least_block = 0;  // in rows, or in their elements; for blocks that are costly to start
};

/// Work that is no loop nest, and that each kind of device does in its own way.
enum class Algorithm : uint8_t {
  GroupBy,  // keys -> the bounds and the order of a partition; a negative key counts from the end
  Compact,  // a dense mask with `size` true elements -> their positions
  Rank,     // the same -> for each element, how many true ones come before it
  SortAscending,   // rows -> the positions of the first elements of each, in stable order.
                   // Bounds may come first, and then cut each row into parts that are sorted alone.
  SortDescending,  // likewise; NaN is the greatest value
  SearchLeft,      // sorted rows, rows of values -> the first place where each value could go
  SearchRight,     // or the last
  Distinct,   // rows -> the rank of each among the distinct ones; a row of each rank; their number
  OrderRows,  // rows -> their positions in stable lexicographic order; only where Distinct is
              // composed
};

std::string_view name_of(Algorithm algorithm);

/// All results are of i64.
struct AlgorithmCall {
  Algorithm algorithm;
  std::vector<BufferId> operands;
  std::vector<std::optional<BufferId>>
      results;  // all but the first are missing if nothing reads them
  Origin origin;
  Size size = 0;
  std::set<CheckId> after{};
};

/// Gives a symbol the value of an i64 buffer of rank 0.
struct Measurement {
  BufferId buffer;
  SymbolId symbol;
};

/// A function of the host's. These run once each, in their original order.
struct HostCall {
  int function;
  std::vector<BufferId> operands;
  Shape sizes;
  BufferId result;
  Origin origin;
};

using Step = std::variant<Kernel, AlgorithmCall, Measurement, HostCall>;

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
  /// These count rows or their elements, and so are expected to change with every call.
  std::set<SymbolId> data_sizes;
  std::vector<Buffer> buffers;
  std::vector<Failure> failures;  // by CheckId
  std::vector<Requirement> requirements;
  std::vector<BufferId> inputs;
  std::vector<Step> steps;
  std::vector<BufferId> outputs;
  Shape output_sizes;
  std::set<Refusal> refusals;

  BufferId add_buffer(Buffer buffer);
  SymbolId add_symbol();
  /// The element at the ragged level's position.
  Expr element(const Partition& partition);
  double estimated_bytes(BufferId buffer) const;
};

/// All that orders a step among the others.
struct Footprint {
  std::set<BufferId> reads{};
  std::set<BufferId> writes{};
  std::set<CheckId> after{};
  std::set<CheckId> checks{};
  std::set<SymbolId> symbols{};

  /// Read or written.
  std::set<BufferId> buffers() const;
};

Footprint footprint_of(const Program& program, const Step& step);

bool updates_an_argument(const Program& program, const Step& step);

/// The symbols that take their value from these buffers, unless they have one already.
std::set<SymbolId> revealed_symbols(const Program& program, const std::vector<BufferId>& buffers);

}  // namespace serried
