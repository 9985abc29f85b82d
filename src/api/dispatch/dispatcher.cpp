#include "api/dispatch/dispatcher.h"

#include "api/dispatch/eager.h"
#include "api/dispatch/kernel_call.h"
#include "array/levels.h"
#include "core/scoped_assignment.h"
#include "primitives/creation.h"
#include "primitives/derivatives.h"

namespace serried {
namespace {

Tensors tensors_of(Trace& trace, const Arrays& arrays) {
  return map_each(arrays, [&](const Array& array) { return trace.tensor_of(array); });
}

Arrays arrays_of(Trace& trace, const Tensors& tensors) {
  return map_each(tensors, [&](const Tensor& x) { return trace.array_of(x); });
}

// The meta device uses the CPU's kernel, so that `infer` reports the memory of the CPU's program.
std::optional<Function> kernel_for(const Definition& definition, Device device) {
  const std::scoped_lock lock(definition.mutex);
  const auto found = definition.kernels.find(device == Device::Meta ? Device::Cpu : device);
  return found == definition.kernels.end() ? std::nullopt : std::optional(found->second);
}

/// Runs the meta rule, and returns the types that it declares for the results.
std::vector<Type> promised_types(Trace& trace, const MetaRule& meta, const Arrays& arguments) {
  const auto specs = map_each(tensors_of(trace, arguments),
                              [](const Tensor& x) { return Spec{x.dtype(), x.shape()}; });
  const Origin origin = trace.graph.origin;
  const ScopedAssignment in_rule(trace.is_in_meta_rule, true);
  const std::vector<Spec> results = meta(specs);
  trace.graph.origin = origin;
  return map_each(results, [&](const Spec& spec) {
    if (std::ranges::any_of(spec.shape, &Dim::is_ragged))
      trace.graph.reject("a kernel's results must be dense");
    const Shape shape = map_each(spec.shape, [&](const Dim& dim) { return trace.size_of(dim); });
    for (const Size& extent : shape) {
      if (trace.is_given(extent))
        trace.graph.require_at_most(0, extent,
                                    "a size must be at least {}, but the meta rule gives {}");
    }
    return Type{spec.dtype, shape};
  });
}

/// Attaches the user's derivative to the `plain` results.
Arrays differentiable(Trace& trace, const Derivative& derivative, const Arrays& arguments,
                      const Arrays& plain) {
  const auto results = std::make_shared<Arrays>(plain);
  for (size_t number = 0; number < plain.size(); ++number) {
    // A pullback is asked for one operand at a time, but the user's derivative returns the
    // cotangents of all arguments at once. So `known` memoises them by the incoming cotangent.
    auto pullback = [=, &trace, known = std::make_shared<std::map<int, Arrays>>()](
                        Value, int operand, Value cotangent) {
      Graph& graph = trace.graph;
      const Origin origin = graph.origin;
      if (!derivative) graph.reject("the operator was defined without a derivative");
      if (!known->contains(cotangent->id)) {
        Arrays cotangents = map_each(
            *results, [](const Array& result) { return result.with(zeros_like(result.values)); });
        cotangents[number].values = cotangent;
        const Tensors pulled =
            derivative(tensors_of(trace, cotangents), tensors_of(trace, *results),
                       tensors_of(trace, arguments));
        known->emplace(cotangent->id, arrays_of(trace, pulled));
      }
      graph.origin = origin;
      const Arrays& pulled = known->at(cotangent->id);
      if (pulled.size() != arguments.size())
        graph.reject("there are {} cotangents for {} arguments", pulled.size(), arguments.size());
      return conformed(pulled[operand], arguments[operand]);
    };
    (*results)[number].values =
        with_derivative(plain[number].values, map_each(arguments, &Array::values), pullback);
  }
  return *results;
}

/// The custom operators that still exist, for `dispatch_table`.
class Registry {
 public:
  void add(const std::shared_ptr<Definition>& definition) {
    if (contains(map_each(api_operators(), &Operator::name), definition->name)) {
      throw Error(fmt::format("Serried has an operator named '{}' already", definition->name));
    }
    const std::scoped_lock lock(mutex_);
    std::erase_if(definitions_, [](const auto& entry) { return entry.second.expired(); });
    definitions_[definition->name] = definition;
  }

  std::vector<std::shared_ptr<Definition>> alive() {
    const std::scoped_lock lock(mutex_);
    auto all = map_each(definitions_, [](const auto& entry) { return entry.second.lock(); });
    std::erase(all, nullptr);
    return all;
  }

 private:
  Mutex mutex_;
  std::map<std::string, std::weak_ptr<Definition>> definitions_;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::shared_ptr<Definition> registered(std::string name, Derivative derivative) {
  auto definition = std::make_shared<Definition>();
  definition->name = std::move(name);
  definition->derivative = std::move(derivative);
  registry().add(definition);
  return definition;
}

std::string row_of(std::string_view name, const std::function<std::string_view(Device)>& cell) {
  return fmt::format("{:<26}{:<10}{:<10}{}\n", name, cell(Device::Cpu), cell(Device::OpenCl),
                     cell(Device::Meta));
}

std::string_view what_runs(const Definition& definition, Device device) {
  if (device == Device::Meta) return definition.composition ? "generic" : "meta rule";
  if (kernel_for(definition, device)) return "kernel";
  return definition.composition ? "generic" : "none";
}

}  // namespace

Arrays dispatch(Trace& trace, const Definition& definition, const Arrays& arguments) {
  Graph& graph = trace.graph;
  const Origin origin = graph.origin;
  Arrays results;
  // The composition is traced even if a kernel will replace it, as it gives the results' types.
  if (definition.composition)
    results = arrays_of(trace, (*definition.composition)(tensors_of(trace, arguments)));
  graph.origin = origin;

  if (const auto kernel = kernel_for(definition, trace.device)) {
    const SymbolId first_unknown = count_of(graph.symbols);
    if (std::ranges::any_of(results, &Array::depth))
      graph.reject("a kernel's results must be dense");
    const auto types = definition.composition
                           ? map_each(results, [](const Array& x) { return x.values->type; })
                           : promised_types(trace, definition.meta, arguments);
    const Arrays composed = std::exchange(results, {});
    for (const Value result : call_kernel(trace, *kernel, arguments, types, first_unknown))
      results.push_back({result});
    // Without a declared derivative, the kernel's gradient is that of the composition.
    for (size_t i = 0; i < composed.size() && !definition.derivative; ++i) {
      results[i].values = with_derivative(results[i].values, {composed[i].values},
                                          [](Value, int, Value cotangent) { return cotangent; });
    }
  } else if (!definition.composition) {
    graph.reject("the operator has no kernel for {}; register one, or move the tensors to the cpu",
                 name_of(trace.device));
  }
  return definition.composition && !definition.derivative
             ? results
             : differentiable(trace, definition.derivative, arguments, results);
}

Dim data_dependent_size(const std::optional<Dim>& at_most) {
  Trace* const trace = Trace::current();
  if (trace == nullptr || !trace->is_in_meta_rule)
    throw Error("only a meta rule can declare a size that depends on data");
  const std::optional<Size> most = at_most ? std::optional(trace->size_of(*at_most)) : std::nullopt;
  const Size size = trace->graph.add_symbol(
      most ? static_cast<int64_t>(estimate(*most, trace->graph.hints)) : 1024);
  trace->graph.symbols.back().most = most;
  return trace->dim_of(size);
}

CustomOperator CustomOperator::from_composition(std::string name, Function composition,
                                                Derivative derivative) {
  const auto definition = registered(std::move(name), std::move(derivative));
  definition->composition = std::move(composition);
  return CustomOperator(definition);
}

CustomOperator CustomOperator::from_kernel(std::string name, Function kernel, MetaRule meta,
                                           Derivative derivative) {
  if (!meta)
    throw Error(fmt::format(
        "{}: a kernel needs a meta rule, which gives the dtypes and shapes of its results", name));
  const auto definition = registered(std::move(name), std::move(derivative));
  definition->meta = std::move(meta);
  definition->kernels.emplace(Device::Cpu, std::move(kernel));
  return CustomOperator(definition);
}

void CustomOperator::register_kernel(Device device, Function kernel) const {
  if (device == Device::Meta)
    throw Error(definition_->name + ": the meta device runs the meta rule, and takes no kernel");
  // The old kernel and the traces may hold Python objects, and so are destroyed outside the lock.
  std::unique_lock lock(definition_->mutex);
  const auto old = definition_->kernels.extract(device);
  definition_->kernels.emplace(device, std::move(kernel));
  lock.unlock();
  TraceCache::invalidate_all();
}

Tensors CustomOperator::operator()(const Tensors& arguments, Location where) const {
  const auto traced = [&](const Tensors& operands, const std::string& line) {
    Trace& trace = *Trace::current();
    const Arrays arrays = arrays_of(trace, operands);
    trace.graph.origin = {definition_->name, line};
    return tensors_of(trace, dispatch(trace, *definition_, arrays));
  };
  if (Trace::current() != nullptr) return traced(arguments, locate(where));
  try {
    return definition_->eager_calls
        .call(arguments,
              [&] {
                return trace_function([&](const Tensors& operands) { return traced(operands, ""); },
                                      arguments);
              })
        .results;
  } catch (const Error&) {
    rethrow_at(where);
  }
}

std::string dispatch_table() {
  std::map<std::string, std::string> rows;
  const auto add = [&](const Definition& definition) {
    rows[definition.name] =
        row_of(definition.name, [&](Device device) { return what_runs(definition, device); });
  };
  for (const Operator& op : api_operators())
    rows[std::string(op.name)] = row_of(op.name, [](Device) { return "generic"; });
  for (const auto& definition : registry().alive()) add(*definition);
  return row_of("operator", [](Device device) { return name_of(device); }) +
         join(rows, [](const auto& row) { return row.second; }, "");
}

}  // namespace serried
