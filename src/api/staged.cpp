#include "api/staged.h"

#include "api/tensor_host.h"
#include "backends/selection.h"
#include "compiler/pipeline.h"
#include "compiler/simplify.h"
#include "ops/boundary.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"

namespace serried {
namespace {

constexpr size_t kMostShortcuts = 8;

std::vector<int64_t> evaluated(const Shape& shape, std::span<const int64_t> symbols) {
  return map_each(shape, [&](const Size& size) { return size.evaluate(symbols); });
}

void append_strides(const Tensor& x, std::vector<int64_t>& layout) {
  const TensorState& state = x.state();
  for (const int64_t stride : state.view.strides) layout.push_back(stride);
  for (const Tensor& offsets : state.offsets) append_strides(offsets, layout);
}

}  // namespace

/// All that a small call needs to know, for arguments of one layout.
struct Staged::Shortcut {
  struct Export {
    BufferId buffer;
    DType dtype;
    std::vector<int64_t> shape;
  };

  std::vector<int64_t> layout;
  Replay replay{};
  std::vector<Export> exports{};
  std::vector<int64_t> output_sizes{};
  bool exports_are_results = false;
};

Staged::Staged(std::shared_ptr<Trace> trace, const Tensors& results) : trace_(std::move(trace)) {
  Graph& traced = trace_->graph;
  Values outputs;
  for (const Tensor& result : results) {
    const Array array = trace_->array_of(result);
    results_.push_back({array.depth(), array.is_number});
    for (const Rows& rows : array.levels) outputs.push_back(rows.given_offsets());
    outputs.push_back(array.values);
  }
  traced.outputs = outputs;
  sources_ = trace_->sources;
  given_ = trace_->given;
  has_data_ = trace_->device != Device::Meta &&
              std::ranges::none_of(sources_, [](const Trace::Source& source) {
                return source.captured && source.captured->device() == Device::Meta;
              });
  const std::set<SymbolId> given = trace_->given_set();
  std::ranges::copy_if(traced.requirements, std::back_inserter(guards_),
                       [&](const Requirement& requirement) {
                         return std::ranges::includes(given, requirement.symbols());
                       });

  graph_ = simplify(traced, given);
  input(*graph_, {.shape = map_each(given_, Size::symbol), .kind = Kind::Foreign});
  Exports exports;
  for (Value& output : graph_->outputs) {
    graph_->origin = output->origin;
    types_.push_back(output->type);
    const Outlet& outlet = outlets_.emplace_back(output, exports, false);
    graph_->output_sizes = concatenated(graph_->output_sizes, outlet.sizes());
    output = outlet.base();
  }
}

Executable& Staged::executable() {
  std::call_once(is_compiled_, [&] {
    const Backend& backend = trace_->backend != nullptr ? *trace_->backend : backend_named("");
    executable_.emplace(compile(*graph_, backend.capabilities), backend);
  });
  return *executable_;
}

std::span<const int64_t> Staged::symbols_for(std::span<const int64_t> sizes) const {
  thread_local std::vector<int64_t> symbols;
  symbols.resize(graph_->symbols.size());
  for (size_t i = 0; i < given_.size(); ++i) symbols[given_[i]] = sizes[i];
  return symbols;
}

bool Staged::accepts(std::span<const Tensor> arguments, std::span<const int64_t> sizes) const {
  for (const auto& [a, b] : trace_->shared) {
    if (!are_one(input_for(a, arguments), input_for(b, arguments))) return false;
  }
  const auto symbols = symbols_for(sizes);
  return std::ranges::all_of(guards_,
                             [&](const Requirement& guard) { return guard.holds(symbols); });
}

void Staged::enforce(std::span<const int64_t> sizes) const {
  for (const Requirement& guard : guards_) guard.enforce(symbols_for(sizes));
}

std::vector<Spec> Staged::specs() const {
  std::vector<Spec> specs;
  auto type = types_.begin();
  for (const Result& result : results_) {
    Dims shape;
    if (result.depth > 0) shape.push_back(trace_->dim_of(type->shape[0] - 1));
    shape.insert(shape.end(), result.depth, Dim::ragged());
    type += result.depth;
    for (const Size& extent : from_nth(type->shape, result.depth > 0 ? 1 : 0))
      shape.push_back(trace_->dim_of(extent));
    specs.push_back({type++->dtype, shape});
  }
  return specs;
}

const Tensor& Staged::input_for(const Trace::Source& source,
                                std::span<const Tensor> arguments) const {
  const Tensor& whole = source.captured ? *source.captured : arguments[source.argument];
  return source.level == Trace::kValues ? whole : whole.state().offsets[source.level];
}

Tensors Staged::assembled(const std::function<Tensor(size_t)>& next) const {
  Tensors results;
  results.reserve(results_.size());
  size_t part = 0;
  for (const auto [depth, is_number] : results_) {
    Tensors offsets;
    for (int level = 0; level < depth; ++level) offsets.push_back(next(part++));
    Tensor& result = results.emplace_back(next(part++));
    if (depth > 0) result = with_offsets(result, std::move(offsets));
    if (is_number && has_data_)
      result = number_tensor(Scalar::load(result.dtype(), result.state().view.data));
  }
  return results;
}

Tensors Staged::viewed(const std::function<const Tensor&(BufferId)>& held,
                       std::span<const int64_t> output_sizes) {
  const auto part = [&](size_t at) {
    return outlets_[at].viewed(held(executable_->program().outputs[at]), output_sizes);
  };
  return assembled(std::cref(part));
}

Tensors Staged::on_meta(std::span<const int64_t> sizes) const {
  const auto symbols = symbols_for(sizes);
  return assembled([&](size_t part) {
    const auto& [dtype, shape, kind] = types_[part];
    for (const Size& extent : shape) {
      if (!trace_->is_given(extent)) reject_unknown(part, place_of(extent, shape), symbols);
    }
    const std::vector<int64_t> extents = evaluated(shape, symbols);
    return make_tensor({dtype, Device::Meta, {nullptr, extents, dense_strides(extents)}});
  });
}

void Staged::reject_unknown(size_t part, int axis, std::span<const int64_t> symbols) const {
  const Size& extent = types_[part].shape[axis];
  int number = 0;
  for (; part > static_cast<size_t>(results_[number].depth); ++number)
    part -= results_[number].depth + 1;
  const std::string result = results_.size() == 1 ? "the result" : fmt::format("result {}", number);
  const bool is_ragged = axis == 0 && part > 0;
  const bool is_of_offsets = part < static_cast<size_t>(results_[number].depth);
  trace_->reject_unknown(
      is_of_offsets ? extent - 1 : extent,
      fmt::format("the meta device cannot give the {} of axis {} of {}",
                  is_ragged ? "number of elements" : "size", part + axis, result),
      symbols);
}

std::optional<Tensors> Staged::run_again(std::span<const Tensor> arguments,
                                         const std::vector<int64_t>& layout) {
  std::shared_ptr<const Shortcut> shortcut;
  {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find(shortcuts_, layout, [](const auto& one) -> auto& { return one->layout; });
    if (found == shortcuts_.end()) return std::nullopt;
    shortcut = *found;
  }
  const Program& program = executable_->program();
  thread_local std::vector<std::byte*> addresses;
  addresses.resize(program.buffers.size());
  for (size_t i = 0; i < sources_.size(); ++i)
    addresses[program.inputs[i]] = input_for(sources_[i], arguments).state().view.data;
  Tensors exported;
  exported.reserve(shortcut->exports.size());
  for (const auto& [buffer, dtype, shape] : shortcut->exports) {
    addresses[buffer] = exported.emplace_back(allocate_tensor(dtype, shape)).state().view.data;
  }
  if (!shortcut->replay.run(addresses)) return std::nullopt;
  if (shortcut->exports_are_results) return exported;
  const auto held = [&](BufferId buffer) -> const Tensor& {
    const auto found = std::ranges::find(shortcut->exports, buffer, &Shortcut::Export::buffer);
    if (found != shortcut->exports.end()) return exported[found - shortcut->exports.begin()];
    return input_for(sources_[place_of(buffer, program.inputs)], arguments);
  };
  return viewed(std::cref(held), shortcut->output_sizes);
}

Tensors Staged::run(std::span<const Tensor> arguments, std::span<const int64_t> sizes,
                    std::vector<int64_t>* symbols) {
  if (!has_data_) return on_meta(sizes);
  thread_local std::vector<int64_t> layout;
  layout.assign(sizes.begin(), sizes.end());
  for (const Tensor& argument : arguments) append_strides(argument, layout);
  if (auto results = symbols == nullptr ? run_again(arguments, layout) : std::nullopt)
    return std::move(*results);

  // A kernel of the user's may call Serried again, and so overwrite what is the thread's.
  const std::vector<int64_t> own_sizes(sizes.begin(), sizes.end());
  Shortcut shortcut{layout};
  const Program& program = executable().program();
  TensorHost host(program, trace_->calls, own_sizes);
  for (size_t i = 0; i < sources_.size(); ++i)
    host[program.inputs[i]] = {input_for(sources_[i], arguments)};
  const std::vector<int64_t> values = executable_->run(host, own_workers(), &shortcut.replay);
  if (symbols != nullptr) *symbols = values;
  shortcut.output_sizes = evaluated(program.output_sizes, values);
  Tensors results = viewed([&](BufferId buffer) -> const Tensor& { return host[buffer][0]; },
                           shortcut.output_sizes);

  if (shortcut.replay.is_possible()) {
    for (const BufferId id : std::set(program.outputs.begin(), program.outputs.end())) {
      const Buffer& buffer = program.buffers[id];
      if (buffer.home == Home::Exported)
        shortcut.exports.push_back({id, buffer.dtype, evaluated(buffer.host_shape, values)});
    }
    shortcut.exports_are_results = std::ranges::equal(
        results, shortcut.exports, [&](const Tensor& result, const Shortcut::Export& exported) {
          return &result.state() == &host[exported.buffer][0].state();
        });
    const std::scoped_lock lock(mutex_);
    shortcuts_.push_front(std::make_shared<const Shortcut>(std::move(shortcut)));
    if (shortcuts_.size() > kMostShortcuts) shortcuts_.pop_back();
  }
  return results;
}

Device device_of(std::span<const Tensor> tensors) {
  const bool any = std::ranges::any_of(
      tensors, [](const Tensor& x) { return x.state().device == Device::Meta; });
  return any ? Device::Meta : Device::Cpu;
}

std::vector<int64_t> sizes_of(std::span<const Tensor> tensors) {
  std::vector<int64_t> sizes;
  for (const Tensor& x : tensors) append_sizes(x, sizes);
  return sizes;
}

std::unique_ptr<Staged> stage(const Function& body, const Tensors& arguments) {
  const auto trace = std::make_shared<Trace>(device_of(arguments));
  const Trace::Scope scope(trace.get());
  Tensors traced = trace->add_arguments(arguments);
  trace->share_partitions(traced, arguments);
  return std::make_unique<Staged>(trace, body(traced));
}

}  // namespace serried
