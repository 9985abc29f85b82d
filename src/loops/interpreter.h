#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loops/program.h"
#include "loops/view.h"

namespace serried {

/// A run of a kernel's rows, and the positions that they hold.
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
  /// By buffer, where element zero is, or would be: scratch holds only the block's part.
  std::span<std::byte* const> addresses;
  Block block;
};

struct FailedCheck {
  CheckId check;
  std::vector<Scalar> reported;
};

/// Runs one block of a stage, a scalar at a time, up to the first check that fails. This is the
/// meaning of the loop IR. An access out of bounds throws InternalError.
std::optional<FailedCheck> interpret(const Program& program, const Stage& stage,
                                     const Environment& environment);

/// The value of an integer expression of sizes alone.
int64_t evaluate_size(Expr expr, std::span<const int64_t> symbols);

}  // namespace serried
