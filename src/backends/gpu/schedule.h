#pragma once

#include <span>
#include <string>
#include <vector>

#include "loops/stage.h"

namespace serried::gpu {

/// How the levels of a stage are spread over threads.
///
/// The parallel levels count its *results*, and the others the *iterations* of each result. Both
/// are flattened in memory order. A *team* of threads shares the iterations of one result.
/// Iterations are also cut into *pieces* at the multiples of a power of two, and a piece that lies
/// within one result's iterations has a team of its own, so that no team is left with a long row.
struct Layout {
  explicit Layout(const Stage& stage);

  /// A parallel ragged level stands for all elements, and then the rows have no level.
  std::vector<Level> parallel;
  std::vector<Level> sequential;  // only the dense ones
  const Level* ragged;
  bool walks_rows;  // the rows are its outermost results, and their elements its outermost
                    // iterations
  bool has_iterations;
  bool iterations_are_adjacent;  // in memory
  bool is_ordered;
  bool is_descending;
  bool is_serial;  // one thread must take all iterations of a result
};

/// Such as "a team for each row, i0; shares pos".
std::string to_string(const Layout& layout);

/// What one launch of a stage's kernel does.
enum class Phase : uint8_t {
  SumPieces,
  Results,  // takes the sum of a piece in place of its iterations; a scan leaves there the total
            // before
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
  int64_t jobs;  // results or pieces
  int64_t team;  // threads for each
};

/// It depends on sizes alone, and so do the results.
struct Plan {
  std::vector<Launch> launches;
  int piece_bits;
  int64_t pieces = 0;
};

Plan plan_launches(const Layout& layout, Rows rows, std::span<const int64_t> symbols, int threads);

}  // namespace serried::gpu
