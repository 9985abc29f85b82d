#include "runtime/failure.h"

#include <fmt/args.h>

#include "core/error.h"

namespace serried {

void report(const Program& program, const FailedCheck& failed) {
  const Failure& failure = program.failures[failed.check];
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  for (const Scalar& value : failed.reported) values.push_back(value.to_string());
  const std::string message = failure.origin.blame(fmt::vformat(failure.problem, values));
  if (failure.is_index) throw IndexRangeError(message);
  throw DataError(message);
}

void report_failure(const Program& program, const Stage& stage, const Environment& environment) {
  if (const auto failed = interpret(program, stage, environment)) report(program, *failed);
  // The generated code saw a failure that the interpreter does not, so the data must have changed
  // between the two runs.
  throw DataError(stage.origins[0].blame("an input changed during the call"));
}

}  // namespace serried
