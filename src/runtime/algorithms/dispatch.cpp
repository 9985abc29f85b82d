#include "runtime/algorithms/dispatch.h"

#include "core/algorithm.h"
#include "runtime/algorithms/assign.h"
#include "runtime/algorithms/compact.h"
#include "runtime/algorithms/concatenate.h"
#include "runtime/algorithms/group_by.h"
#include "runtime/algorithms/nonzeros.h"
#include "runtime/algorithms/sort.h"
#include "runtime/memory.h"

namespace serried {
namespace {

/// The same elements in a shape that differs only in axes of extent 1.
View viewed_as(const View& view, std::vector<int64_t> shape) {
  std::vector<int64_t> strides = dense_strides(shape);
  size_t own = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (view.shape[own] == 1) ++own;
    strides[axis] = view.strides[own++];
  }
  return {view.data, std::move(shape), std::move(strides)};
}

}  // namespace

void run_algorithm(const Program& program, const AlgorithmCall& call,
                   std::span<const int64_t> symbols, std::span<const View> views,
                   const Workers& workers) {
  std::vector<View> operands = map_each(call.operands, [&](BufferId id) { return views[id]; });
  for (size_t i = 0; i < call.shapes.size(); ++i)
    operands[i] = viewed_as(operands[i], evaluate(call.shapes[i], symbols));
  const View& first = operands[0];
  const DType dtype = program.buffers[call.operands.back()].dtype;
  const auto result = [&](int position) -> std::span<int64_t> {
    const auto id = call.results[position];
    if (!id) return {};
    return {reinterpret_cast<int64_t*>(views[*id].data),
            static_cast<size_t>(element_count(views[*id].shape))};
  };
  switch (call.algorithm) {
    case Algorithm::GroupBy: {
      const auto order = call.results[1];
      if (order && program.buffers[*order].held_dtype(symbols) == DType::I32)
        return group_by(first, dtype, result(0), reinterpret_cast<int32_t*>(views[*order].data),
                        workers);
      return group_by(first, dtype, result(0), result(1).data(), workers);
    }
    case Algorithm::Compact:
    case Algorithm::Rank: {
      const CountedMask mask(
          {reinterpret_cast<const uint8_t*>(first.data), static_cast<size_t>(first.shape[0])},
          workers);
      // The result was sized by an earlier count. If the mask's memory has changed since, writing
      // the positions could overrun it.
      if (mask.count() != call.size.evaluate(symbols))
        throw DataError(call.origin.blame("a mask changed after it was counted"));
      return call.algorithm == Algorithm::Compact ? mask.write_positions(result(0).data())
                                                  : mask.write_ranks(result(0).data());
    }
    case Algorithm::SortAscending:
    case Algorithm::SortDescending: {
      const bool descending = call.algorithm == Algorithm::SortDescending;
      if (call.operands.size() == 1) return sort_rows(first, dtype, descending, result(0), workers);
      return sort_parts(operands[1], first, dtype, descending, result(0).data(), workers);
    }
    case Algorithm::Select:
      return select_in_rows(operands[1], first, dtype, result(0).data(), workers);
    case Algorithm::SearchLeft:
    case Algorithm::SearchRight:
      return search_rows(first, operands[1], dtype, call.algorithm == Algorithm::SearchRight,
                         result(0).data(), workers);
    case Algorithm::Concatenate:
      return concatenate(operands, static_cast<int>(call.size.evaluate(symbols)), bytes_of(dtype),
                         views[call.results[0].value()], workers);
    case Algorithm::Assign:
      return assign(first, operands[1], operands[2], bytes_of(dtype),
                    views[call.results[0].value()], workers);
    case Algorithm::ListNonzeros: {
      const SteppedMatrix table{first, evaluate(call.steps[0], symbols),
                                evaluate(call.steps[1], symbols)};
      const auto lists = map_each(call.results, [&](auto id) { return &views[id.value()]; });
      const std::span starts(reinterpret_cast<int32_t*>(lists[0]->data), lists[0]->shape[0]);
      auto* terms = reinterpret_cast<int32_t*>(lists[1]->data);
      return dtype == DType::F32
                 ? list_nonzeros(table, starts, terms, reinterpret_cast<float*>(lists[2]->data))
                 : list_nonzeros(table, starts, terms, reinterpret_cast<double*>(lists[2]->data));
    }
    case Algorithm::OrderRows:
      throw InternalError("the CPU finds distinct rows without ordering them");
    case Algorithm::Distinct: {
      const std::vector<int64_t> examples = rank_distinct(first, dtype, result(0).data(), workers);
      if (call.results[1]) std::ranges::copy(examples, result(1).begin());
      if (call.results[2]) result(2)[0] = std::ssize(examples);
    }
  }
}

}  // namespace serried
