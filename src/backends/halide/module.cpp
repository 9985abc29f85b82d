// The Halide back end, as the runtime sees it.

#include <mutex>
#include <ranges>

#include "backends/halide/arithmetic.h"
#include "backends/halide/pipeline.h"
#include "backends/shared_code.h"
#include "core/algorithm.h"
#include "core/debug.h"
#include "core/error.h"
#include "loops/printer.h"
#include "serried/export.h"

namespace serried::halide {
namespace {

Pipeline pipeline_of(Routine& routine) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (debugging("halide")) fmt::print(stderr, "== routine\n{}", to_string(routine.stage));
  return timed("halide", [&] { return build_pipeline(routine); });
}

struct Compiled {
  explicit Compiled(Routine& given) : routine(std::move(given)), pipeline(pipeline_of(routine)) {}

  Routine routine;
  Pipeline pipeline;
};

/// Lends Serried's threads to Halide, which then starts none of its own.
struct Context : Halide::JITUserContext {
  explicit Context(const Workers& workers) : workers(workers) {
    handlers.custom_do_par_for = share;
  }

  static int share(JITUserContext* self, int (*task)(JITUserContext*, int, uint8_t*), int first,
                   int count, uint8_t* closure) {
    // The pipeline is compiled without assertions, so a task cannot fail and its status is ignored.
    for_each_task(static_cast<Context*>(self)->workers, count,
                  [&](int64_t number) { task(self, first + static_cast<int>(number), closure); });
    return 0;
  }

  const Workers& workers;
};

/// The entry of a StageFunction. It describes the block's part of each output as a Halide buffer,
/// and calls the pipeline.
bool run(std::byte* const* buffers, const int64_t* symbols, int64_t begin, int64_t end,
         int64_t number, const void* closure, const Workers* workers) {
  const auto& [routine, pipeline] = *static_cast<const Compiled*>(closure);
  const auto size = [&](Expr expr) {
    return evaluate_size(expr, {symbols, pipeline.symbol_count});
  };
  std::vector<halide_dimension_t> region;
  for (const Level& level : std::views::reverse(routine.stage.levels)) {
    if (level.role != Role::Parallel) continue;
    const auto [first, last] = level.kind == LevelKind::Outer
                                   ? std::pair(begin, end)
                                   : std::pair(int64_t{0}, size(level.end));
    if (last <= first) return false;
    region.emplace_back(first, last - first, 0);
  }

  Context context(*workers);
  Halide::JITUserContext* const user_context = &context;
  const std::array fields{begin, end, number};
  std::vector<const void*> arguments{static_cast<const void*>(&user_context)};
  for (const Expr scalar : pipeline.scalars)
    arguments.push_back(scalar->kind == ExprKind::Symbol ? &symbols[scalar->id]
                                                         : &fields[scalar->id]);

  // Capacity is reserved because `arguments` holds pointers into these vectors.
  std::vector<halide_buffer_t> described;
  std::vector<halide_dimension_t> dimensions;
  described.reserve(pipeline.inputs.size() + pipeline.outputs.size() + 1);
  dimensions.reserve(pipeline.outputs.size() * region.size());
  const auto pass = [&](void* data, halide_type_t type, int rank, halide_dimension_t* shape) {
    arguments.push_back(&described.emplace_back(
        halide_buffer_t{0, nullptr, static_cast<uint8_t*>(data), 0, type, rank, shape, nullptr}));
  };
  halide_dimension_t unbounded(0, std::numeric_limits<int32_t>::max(), 1);
  for (const auto& [buffer, type] : pipeline.inputs) pass(buffers[buffer], type, 1, &unbounded);
  for (const auto& [buffer, dtype, first, strides] : pipeline.outputs) {
    int64_t offset = size(first);
    halide_dimension_t* const shape = dimensions.data() + dimensions.size();
    for (size_t i = 0; i < region.size(); ++i) {
      dimensions.emplace_back(region[i].min, region[i].extent, size(strides[i]));
      offset += region[i].min * size(strides[i]);
    }
    pass(buffers[buffer] + offset * bytes_of(dtype), memory_type(dtype), count_of(region), shape);
  }
  uint8_t failed = 0;
  if (!routine.stage.checks.empty()) pass(&failed, halide_type_of<uint8_t>(), 0, nullptr);

  invariant(pipeline.callable.call_argv_fast(arguments.size(), arguments.data()) == 0,
            "a Halide pipeline failed");
  return failed != 0;
}

StageFunction compile(Routine& routine) {
  // The cache is never destroyed, because other threads may still run its code when the process
  // exits.
  static auto* const known = new SharedCode<Compiled>;
  return {run, known->get(to_string(routine.stage), routine)};
}

std::optional<std::string_view> declines(const Stage& stage) {
  if (stage.is_nested()) return "nests its reductions or its rows";
  if (std::ranges::any_of(stage.stores,
                          [](const Store& store) { return store.combine.has_value(); }))
    return "scatters";
  if (stage.has(Role::Ordered)) return "scans";
  if (stage.product) return "multiplies matrices";
  // `rfactor` takes only the operations that Halide knows to be associative.
  if (stage.aggregates_by(ScalarOp::MulSignificands)) return "takes a product of floats";
  if (stage.is_per_element()) return "writes for each element of its rows";
  if (stage.has(Role::Reduced) && !stage.checks.empty()) return "checks a total";
  return std::nullopt;
}

}  // namespace
}  // namespace serried::halide

extern "C" SERRIED_API const serried::Backend kSerriedBackend{
    .name = "halide",
    .capabilities = {.takes_split_reductions = false,
                     .repeats_math_to_the_bit = false,
                     .stores_while_reducing = false,
                     .takes_hints = false,
                     .updates_in_place = false,
                     .multiplies_matrices = false,
                     .selects_in_stages = false},
    .compile = serried::halide::compile,
    .describe = serried::halide::describe_schedule,
    .declines = serried::halide::declines,
    // Halide's indices have 32 bits. The margin leaves room for rounding up to a whole chunk.
    .most_elements = (int64_t{1} << 31) - (1 << 16),
};
