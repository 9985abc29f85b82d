#include "runtime/stage_code.h"

#include <map>

#include "core/algorithm.h"
#include "runtime/memory.h"

namespace serried {
namespace {

constexpr int64_t kLargestFixedSize = 1024;
// After so many variants, a size or a stride that changes stays an argument.
constexpr size_t kMostVariantsOfSizes = 4;
constexpr size_t kMostVariantsOfStrides = 16;
constexpr int64_t kVariable = -1;

// What a key holds for the stride of an axis.
constexpr int64_t kDense = -2;  // or kVariable, or the stride itself

int64_t stride_key(const View& view, size_t axis) {
  // One that has not arrived yet is expected to be dense.
  if (view.shape.empty()) return kDense;
  // A single value that is broadcast, as a sum's gradient is, has one key at every size.
  if (std::ranges::all_of(view.strides, [](int64_t stride) { return stride == 0; })) return 0;
  if (view.shape[axis] == 1 || contains(view.shape, 0)) return kDense;
  const int64_t stride = view.strides[axis];
  if (stride == element_count(std::span(view.shape).subspan(axis + 1))) return kDense;
  return stride >= 0 && stride <= 4 ? stride : kVariable;
}

template <class Item>
int number_of(std::vector<Item>& items, const Item& item) {
  if (!contains(items, item)) items.push_back(item);
  return place_of(item, items);
}

}  // namespace

/// Makes the routine for one key.
class StageVariants::Specialiser {
 public:
  Specialiser(const StageVariants& code, const Key& key) : code_(code) {
    auto next = key.begin();
    for (const SymbolId symbol : code.inner_sizes_) fixed_[symbol] = *next++;
    for (const BufferId id : code.buffers_) {
      const Buffer& buffer = code.program_.buffers[id];
      for (size_t axis = 0; axis < buffer.shape.size(); ++axis) {
        strides_[id].push_back(buffer.storage == Storage::Given ? *next++ : kDense);
      }
    }
    for (const BufferId id : code.buffers_) {
      const Buffer& buffer = code.program_.buffers[id];
      held_[id] = buffer.is_order ? static_cast<DType>(*next++) : buffer.dtype;
    }
    routine.stage = code.stage_;
    routine.stage.rewrite(std::ref(rewrite_));
    for (Store& store : routine.stage.stores) {
      if (*next++ == 0) store.streams_from.reset();
      store.index = {offset_of(store.buffer, store.index)};
      store.buffer = slot_of(store.buffer);
    }
    routine.stage.cold.clear();
    for (const BufferId buffer : code.stage_.cold) routine.stage.cold.insert(slot_of(buffer));
    // The interpreter words the message, so these need not tell stages apart.
    for (Check& check : routine.stage.checks) check = {0, check.condition, {}};
  }

  Routine routine;
  std::vector<Parameter> parameters;

 private:
  Expr parameter(const Parameter& wanted) {
    return routine.exprs.symbol(number_of(parameters, wanted));
  }

  int slot_of(BufferId buffer) const { return place_of(buffer, code_.buffers_); }

  Expr offset_of(BufferId buffer, const Index& index) {
    ExprPool& exprs = routine.exprs;
    Expr offset = exprs.integer(0);
    for (int axis = 0; axis < count_of(index); ++axis) {
      const int64_t known = strides_[buffer][axis];
      Expr stride = known == kVariable ? parameter({buffer, axis}) : exprs.integer(known);
      if (known == kDense) {
        stride = rewrite_(
            sizes_.size(product(from_nth(code_.program_.buffers[buffer].shape, axis + 1))));
      }
      offset = exprs.add(offset, exprs.mul(index[axis], stride));
    }
    return offset;
  }

  Expr replacement(Expr old, const std::vector<Expr>& operands) {
    if (old->kind == ExprKind::Load) {
      const Expr offset = offset_of(old->id, first_n(operands, operands.size() - 1));
      return routine.exprs.cast(
          routine.exprs.load(slot_of(old->id), held_[old->id], {offset}, operands.back()),
          old->dtype);
    }
    if (old->kind != ExprKind::Symbol) return nullptr;
    const auto fixed = fixed_.find(old->id);
    if (fixed != fixed_.end() && fixed->second != kVariable)
      return routine.exprs.integer(fixed->second);
    return parameter({std::nullopt, old->id});
  }

  const StageVariants& code_;
  std::map<SymbolId, int64_t> fixed_;
  std::map<BufferId, Key> strides_;
  std::map<BufferId, DType> held_;
  ExprPool sizes_;
  ExprRewriter rewrite_{routine.exprs, std::bind_front(&Specialiser::replacement, this)};
};

StageVariants::StageVariants(const Program& program, const Stage& stage)
    : program_(program), stage_(stage) {
  for (const Expr expr : stage.expressions_with_hints()) {
    if (expr->kind == ExprKind::Load) number_of(buffers_, expr->id);
  }
  for (const Store& store : stage.stores) number_of(buffers_, store.buffer);

  std::set<SymbolId> inner;
  for (const BufferId buffer : buffers_) {
    const Shape& shape = program.buffers[buffer].shape;
    for (size_t axis = 1; axis < shape.size(); ++axis) shape[axis].collect_symbols(inner);
    if (program.buffers[buffer].storage == Storage::Given) given_strides_ += shape.size();
  }
  std::ranges::set_difference(inner, program.data_sizes, std::back_inserter(inner_sizes_));
}

StageVariants::Key StageVariants::key_for(std::span<const int64_t> symbols,
                                          std::span<const View> views) const {
  Key key = map_each(inner_sizes_, [&](SymbolId symbol) {
    return symbols[symbol] >= 0 && symbols[symbol] <= kLargestFixedSize ? symbols[symbol]
                                                                        : kVariable;
  });
  for (const BufferId buffer : buffers_) {
    if (program_.buffers[buffer].storage != Storage::Given) continue;
    for (size_t axis = 0; axis < program_.buffers[buffer].shape.size(); ++axis)
      key.push_back(stride_key(views[buffer], axis));
  }
  for (const BufferId buffer : buffers_) {
    if (program_.buffers[buffer].is_order)
      key.push_back(static_cast<int64_t>(program_.buffers[buffer].held_dtype(symbols)));
  }
  for (const Store& store : stage_.stores) {
    const Buffer& buffer = program_.buffers[store.buffer];
    const bool streams =
        store.streams_from && estimate(buffer.shape, symbols) * bytes_of(buffer.dtype) >=
                                  static_cast<double>(*store.streams_from);
    key.push_back(streams ? 1 : 0);
  }
  return key;
}

size_t StageVariants::variant_for(Key key, const Compile& compile) {
  auto found = std::ranges::find(variants_, key, &Variant::key);
  if (found == variants_.end() && variants_.size() >= kMostVariantsOfSizes) {
    const size_t strides = variants_.size() >= kMostVariantsOfStrides ? given_strides_ : 0;
    for (size_t i = 0; i < inner_sizes_.size() + strides; ++i) {
      const auto differs = [&](const Variant& variant) { return variant.key[i] != key[i]; };
      if (std::ranges::any_of(variants_, differs)) key[i] = kVariable;
    }
    found = std::ranges::find(variants_, key, &Variant::key);
  }
  if (found != variants_.end()) return found - variants_.begin();
  Specialiser specialised(*this, key);
  // Nothing may fail after `compile`, whose results are numbered as the variants are.
  variants_.reserve(variants_.size() + 1);
  compile(specialised.routine);
  variants_.push_back({std::move(key), std::move(specialised.parameters)});
  return variants_.size() - 1;
}

std::pair<size_t, std::vector<int64_t>> StageVariants::choose(std::span<const int64_t> symbols,
                                                              std::span<const View> views,
                                                              const Compile& compile) {
  const size_t number = variant_for(key_for(symbols, views), compile);
  return {number, map_each(variants_[number].parameters, [&](const Parameter& parameter) {
            if (!parameter.buffer) return symbols[parameter.index];
            // Code that is compiled ahead does not run, and its input may not have arrived.
            const std::vector<int64_t>& strides = views[*parameter.buffer].strides;
            return strides.empty() ? int64_t{0} : strides[parameter.index];
          })};
}

}  // namespace serried
