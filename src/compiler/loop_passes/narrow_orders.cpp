#include "compiler/loop_passes/narrow_orders.h"

namespace serried {

void narrow_orders(Program& program) {
  for (const Step& step : program.steps) {
    const auto* call = std::get_if<AlgorithmCall>(&step);
    if (call == nullptr) continue;
    for (const BufferId operand : call->operands) program.buffers[operand].is_order = false;
    if (call->algorithm != Algorithm::GroupBy) continue;
    if (const auto order = call->results[1])
      program.buffers[*order].is_order = program.buffers[*order].storage == Storage::Temporary;
  }
}

}  // namespace serried
