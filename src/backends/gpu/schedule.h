#pragma once

#include <span>
#include <string>
#include <vector>

#include "loops/stage.h"

namespace serried::gpu {

/// How the levels of a stage are spread over threads.
///
/// The parallel levels enumerate the stage's *results*, and the other levels enumerate the
/// *iterations* of each result. Both are flattened in memory order. A *team* of threads shares the
/// iterations of one result. So that no team is left alone with a long row, the iterations may also
/// be cut into *pieces*, at the multiples of a power of two. Each piece that lies wholly within one
/// result is summed first, by a team of its own. The pieces form a *tier*, which may be cut into
/// pieces in the same way, and so on.
struct Layout {
  explicit Layout(const Stage& stage);

  /// The levels that enumerate results. If the stage has a ragged level, the outer level is left
  /// out: a parallel ragged level runs over the elements of all rows, and otherwise `walks_rows` is
  /// set.
  std::vector<Level> parallel;
  std::vector<Level> sequential;  // the dense levels that enumerate iterations
  const Level* ragged;
  /// Whether the ragged level is reduced or scanned. The rows are then the outermost axis of the
  /// results, and a row's elements the outermost axis of the iterations.
  bool walks_rows;
  /// Whether each result is an element that must find the row to which it belongs.
  bool seeks_row;
  bool has_iterations;
  bool iterations_are_adjacent;  // in memory
  bool is_ordered;
  bool is_descending;
  bool is_serial;  // one thread must take all iterations of a result
};

/// What one launch of a stage's kernel does.
enum class Phase : uint8_t {
  /// Writes the row of each element to `partials`, so that not every thread searches for it.
  FindRows,
  /// Writes the total of each piece of one tier to `partials`.
  SumPieces,
  /// Computes each result, using a piece's total in place of its iterations. A scan replaces that
  /// total by the running total before the piece.
  Results,
  /// Scans within each piece, starting from the running total before it.
  ScanPieces,
};

/// The rows that a stage runs on, and the elements of their partition.
struct Rows {
  int64_t begin;
  int64_t end;
  int64_t elements;
};

struct Launch {
  Phase phase;
  int64_t jobs;      // results, pieces or elements
  int64_t team;      // threads for each job
  int tiers = 0;     // whose totals it reads
  int64_t each = 1;  // jobs for each thread, if there are no teams

  int64_t threads() const { return (jobs + each - 1) / each * team; }
};

/// The launches of a stage. The plan depends only on sizes, so results are reproducible.
struct Plan {
  std::vector<Launch> launches;
  /// A piece has 2^piece_bits iterations, or pieces of the tier below.
  int piece_bits = 0;
  /// The pieces of all tiers. Each total has an array of this length in `partials`.
  int64_t slots = 0;
  /// The length of the table of each element's row, which follows those arrays. It may be 0.
  int64_t table_length = 0;

  int64_t words_of_partials(int totals) const { return totals * slots + table_length; }
};

Plan plan_launches(const Layout& layout, Rows rows, std::span<const int64_t> symbols, int threads);

/// The schedule as `explain` prints it: "a team of 8 for each row, i0; shares pos; pieces of 256".
std::string to_string(const Layout& layout, const Plan& plan);

}  // namespace serried::gpu
