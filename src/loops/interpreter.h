#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loops/program.h"
#include "loops/view.h"

namespace serried {

/// A range of a kernel's rows, and the range of positions that those rows hold.
struct Block {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t number = 0;
  int64_t first_position = 0;
  int64_t end_position = 0;
};

/// All that a stage can see while it runs.
struct Environment {
  std::span<const int64_t> symbols;
  std::span<const View> views;
  /// For each buffer, the address of element zero. Scratch holds only the block's part of a buffer,
  /// so there the address is where element zero would be, and may lie outside the allocation.
  std::span<std::byte* const> addresses;
  Block block;
};

struct FailedCheck {
  CheckId check;
  std::vector<Scalar> reported;
};

/// Runs one block of a stage, a scalar at a time, and stops at the first check that fails. This
/// defines the semantics of the loop IR. An access out of bounds throws InternalError.
std::optional<FailedCheck> interpret(const Program& program, const Stage& stage,
                                     const Environment& environment);

/// Evaluates an integer expression that depends only on constants and symbols.
int64_t evaluate_size(Expr expr, std::span<const int64_t> symbols);

}  // namespace serried
