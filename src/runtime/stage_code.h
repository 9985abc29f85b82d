#pragma once

#include <mutex>
#include <vector>

#include "loops/interpreter.h"
#include "runtime/backend.h"

namespace serried {

/// The machine code of one stage. It is made when the stage first runs, for the strides of its
/// inputs and for small inner sizes; other sizes are arguments, and may change freely.
class StageCode {
 public:
  StageCode(const Program& program, const Stage& stage, const Backend& backend);

  struct Call {
    StageFunction function;
    std::span<const BufferId> buffers;  // in the order that the function takes them
    std::vector<int64_t> arguments;
  };
  Call prepare(std::span<const int64_t> symbols, std::span<const View> views);

 private:
  using Key = std::vector<int64_t>;

  /// A symbol, or else the stride of a buffer's axis.
  struct Parameter {
    std::optional<BufferId> buffer;
    int index;

    bool operator==(const Parameter&) const = default;
  };

  struct Variant {
    Key key;
    StageFunction function;
    std::vector<Parameter> parameters;
  };

  class Specialiser;

  Key key_for(std::span<const int64_t> symbols, std::span<const View> views) const;
  const Variant& variant_for(Key key);

  const Program& program_;
  const Stage& stage_;
  const Backend& backend_;
  std::vector<BufferId> buffers_;
  std::vector<SymbolId> inner_sizes_;
  std::mutex mutex_;
  std::vector<Variant> variants_;
};

}  // namespace serried
