#include "api/arrow/abi.h"
#include "api/dispatch/eager.h"
#include "api/tracing/trace.h"
#include "runtime/memory.h"
#include "serried/arrow.h"

namespace serried {
namespace {

// ARROW_FLAG_NULLABLE. There are no nulls, but Arrow's own list types have this flag by default.
constexpr int64_t kNullable = 2;

/// One level of nested lists, or the innermost values. The exported array and schema point into it.
struct ListLevel {
  std::string format;
  int64_t length;
  std::optional<Tensor> buffer;
};

/// The `private_data` of an exported array or schema, which owns all that the structure points to.
template <class T>
struct Holdings {
  ListLevel level;
  std::array<const void*, 2> buffers{};
  std::unique_ptr<T, ReleaseArrow> child{};
  T* children = nullptr;
};

template <class T>
void release(T* structure) {
  delete static_cast<Holdings<T>*>(structure->private_data);
  structure->release = nullptr;
}

template <class T>
void fill(T* structure, std::span<const ListLevel> levels, const char* name) {
  auto* const own = new Holdings<T>{levels[0]};
  const auto& [format, length, buffer] = own->level;
  *structure = {};
  if (levels.size() > 1) {
    own->child.reset(own->children = new T{});
    fill(own->children, levels.subspan(1), "item");
    structure->n_children = 1;
    structure->children = &own->children;
  }
  structure->release = release<T>;
  structure->private_data = own;
  if constexpr (std::is_same_v<T, ArrowSchema>) {
    structure->format = format.c_str();
    structure->name = name;
    structure->flags = kNullable;
  } else {
    own->buffers[1] = buffer ? buffer->state().view.data : nullptr;
    structure->length = length;
    structure->n_buffers = buffer ? 2 : 1;
    structure->buffers = own->buffers.data();
  }
}

/// Packs booleans into Arrow's layout: one bit each, least significant first.
Tensor packed(const Tensor& bools) {
  const View& view = bools.state().view;
  const int64_t count = element_count(view.shape);
  Tensor bits = allocate_tensor(DType::U8, {(count + 7) / 8});
  std::byte* const bytes = bits.state().view.data;
  std::fill_n(bytes, (count + 7) / 8, std::byte{0});
  for (int64_t at = 0; at < count; ++at)
    bytes[at / 8] |= std::byte{view.data[at] != std::byte{0}} << at % 8;
  return bits;
}

}  // namespace

void to_arrow(const Tensor& x, ArrowArray* array, ArrowSchema* schema) {
  require_main_memory(x, "to_arrow", kCallersLine);
  if (x.rank() == 0) throw Error("to_arrow: an Arrow array needs an axis");
  if (x.dtype() == DType::BF16)
    throw Error("to_arrow: Arrow has no bfloat16; cast to float32 first");
  const Trace::Scope at_once(nullptr);
  std::vector<ListLevel> levels;
  Tensor values = x;
  for (; values.ragged_rank() > 0; values = Ragged(values).values(kCallersLine)) {
    levels.push_back({"+L", values.shape()[0].value(), Ragged(values).offsets(kCallersLine)});
  }
  values = contiguous(values);
  const std::vector<int64_t>& shape = values.state().view.shape;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    levels.push_back({fmt::format("+w:{}", shape[axis]),
                      element_count(std::span(shape).first(axis)), std::nullopt});
  }
  levels.push_back({kArrowFormats[static_cast<int>(x.dtype())], element_count(shape),
                    x.dtype() == DType::Bool ? packed(values) : values});
  fill(array, levels, "");
  fill(schema, levels, "");
}

}  // namespace serried
