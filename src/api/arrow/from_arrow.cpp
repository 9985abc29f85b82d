#include <charconv>

#include "api/arrow/abi.h"
#include "api/dispatch/eager.h"
#include "api/tracing/trace.h"
#include "core/limits.h"
#include "runtime/memory.h"
#include "serried/arrow.h"

namespace serried {
namespace {

[[noreturn]] void reject(const std::string& problem) {
  throw Error(Origin{"from_arrow", locate(kCallersLine)}.blame(problem));
}

/// Takes ownership as the C data interface prescribes: copies the structure, and marks the original
/// as released.
template <class T>
std::shared_ptr<T> taken_over(T* structure) {
  if (structure == nullptr || structure->release == nullptr) reject("the array has been released");
  std::shared_ptr<T> own(new T(*structure), ReleaseArrow());
  structure->release = nullptr;
  return own;
}

bool bit_at(const void* bits, int64_t at) {
  return (static_cast<const uint8_t*>(bits)[at / 8] >> at % 8 & 1) != 0;
}

[[noreturn]] void reject_type(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  if (format == "+s") reject("a struct is no tensor; take one of its fields");
  static const std::map<char, std::string_view> kinds{
      {'S', "uint16"},  {'I', "uint32"},  {'L', "uint64"},
      {'u', "strings"}, {'U', "strings"}, {'v', "strings or bytes"},
      {'z', "bytes"},   {'Z', "bytes"},   {'n', "nulls"},
      {'t', "times"},   {'d', "decimals"}};
  const std::string_view kind = schema.dictionary != nullptr                   ? "dictionaries"
                                : !format.empty() && kinds.contains(format[0]) ? kinds.at(format[0])
                                                                               : "this type";
  reject(fmt::format("Serried has no dtype for {} (Arrow's format '{}'); cast it first", kind,
                     format));
}

/// Converts `count` entries of an Arrow array, from `start`, to a tensor, with a nested reader for
/// each level of lists. The tensor shares Arrow's buffers, except that booleans are unpacked from
/// bits. A null `array` stands for an empty array of the schema's type.
class Reader {
 public:
  Reader(const ArrowSchema& schema, const ArrowArray* array, std::shared_ptr<const void> owner,
         int64_t start, int64_t count, int axis)
      : schema_(schema),
        array_(array),
        owner_(std::move(owner)),
        first_(array != nullptr ? checked_add(array->offset, start) : 0),
        count_(count),
        axis_(axis) {
    if (axis == kMostAxes)
      reject(fmt::format("the lists nest deeper than Serried's limit of {} axes", kMostAxes));
    if (array == nullptr) return;
    if (array->length < 0 || array->offset < 0) reject("the array has a negative length or offset");
    if (start < 0 || count < 0 || count > array->length - start) {
      reject(fmt::format("the offsets run from {} to {}, but axis {} has {} elements", start,
                         checked_add(start, count), axis, array->length));
    }
    const void* validity =
        array->n_buffers > 0 && array->null_count != 0 ? array->buffers[0] : nullptr;
    for (int64_t at = 0; validity != nullptr && at < count; ++at) {
      if (!bit_at(validity, first_ + at))
        reject(fmt::format(
            "element {} of axis {} is null, and Serried has no nulls; fill or drop them first", at,
            axis));
    }
  }

  Tensor read() const {
    const std::string_view format = schema_.format;
    if (format == "+l" || format == "+L") return lists(format == "+l" ? DType::I32 : DType::I64);
    if (format.starts_with("+w:")) return lists_of_one_size(format.substr(3));
    const int number = place_of(format, kArrowFormats);
    if (format.empty() || number == count_of(kArrowFormats) || schema_.dictionary != nullptr)
      reject_type(schema_);
    const auto dtype = static_cast<DType>(number);
    if (dtype != DType::Bool) return buffer(dtype, count_);
    Tensor unpacked = allocate_tensor(dtype, {count_});
    for (int64_t at = 0; at < count_; ++at)
      unpacked.state().view.data[at] = std::byte{bit_at(values(), first_ + at)};
    return unpacked;
  }

 private:
  const std::byte* values() const {
    if (array_->n_buffers != 2 || array_->buffers[1] == nullptr)
      reject(
          fmt::format("axis {} lacks the buffer that its format '{}' has", axis_, schema_.format));
    return static_cast<const std::byte*>(array_->buffers[1]);
  }

  Tensor buffer(DType dtype, int64_t count) const {
    // Arrow allows an empty array to omit its buffer, even the one with a list's single offset.
    static constexpr int64_t kZero = 0;
    if (count_ == 0) return from_memory(&kZero, dtype, {count});
    return from_memory(values() + checked_mul(first_, bytes_of(dtype)), dtype, {count}, owner_);
  }

  Tensor child(int64_t start, int64_t count) const {
    if (schema_.n_children != 1 || (array_ != nullptr && array_->n_children != 1))
      reject(fmt::format("the lists of axis {} must have one child", axis_));
    return Reader(*schema_.children[0], array_ != nullptr ? array_->children[0] : nullptr, owner_,
                  start, count, axis_ + 1)
        .read();
  }

  Tensor lists(DType dtype) const {
    const Tensor offsets = buffer(dtype, count_ + 1);
    const auto offset = [&](int64_t at) {
      return Scalar::load(dtype, offsets.state().view.data + at * bytes_of(dtype)).integer();
    };
    // The offsets are kept as they are, and the child is cut to the range that they span. Clamping
    // keeps the subtraction from overflowing; the child's reader rejects an invalid range.
    return with_offsets(
        child(offset(0), std::max<int64_t>(offset(count_), 0) - std::max<int64_t>(offset(0), 0)),
        {offsets});
  }

  Tensor lists_of_one_size(std::string_view digits) const {
    int64_t size = -1;
    if (std::from_chars(digits.begin(), digits.end(), size).ptr != digits.end() || size < 0)
      reject_type(schema_);
    TensorState state = child(checked_mul(first_, size), checked_mul(count_, size)).state();
    if (!state.offsets.empty())
      reject(
          "a list of fixed size holds lists that differ in length, but ragged axes must come "
          "first");
    state.view.shape[0] = size;
    state.view.shape.insert(state.view.shape.begin(), count_);
    state.view.strides = dense_strides(state.view.shape);
    return make_tensor(std::move(state));
  }

  const ArrowSchema& schema_;
  const ArrowArray* array_;
  std::shared_ptr<const void> owner_;
  int64_t first_;
  int64_t count_;
  int axis_;
};

}  // namespace

Tensor from_arrow(ArrowArray* array, const ArrowSchema* schema) {
  const auto own = taken_over(array);
  if (schema == nullptr || schema->release == nullptr) reject("the schema has been released");
  return Reader(*schema, own.get(), own, 0, own->length, 0).read();
}

Tensor from_arrow(ArrowArrayStream* stream) {
  const auto own = taken_over(stream);
  const auto expect = [&](int status) {
    const char* cause = status != 0 ? own->get_last_error(own.get()) : nullptr;
    if (status != 0)
      reject(fmt::format("the stream failed: {}", cause != nullptr ? cause : "it gave no cause"));
  };
  const std::unique_ptr<ArrowSchema, ReleaseArrow> schema(new ArrowSchema{});
  expect(own->get_schema(own.get(), schema.get()));
  Tensors chunks;
  while (true) {
    ArrowArray chunk{};
    expect(own->get_next(own.get(), &chunk));
    if (chunk.release == nullptr) break;
    chunks.push_back(from_arrow(&chunk, schema.get()));
  }
  if (chunks.empty()) return Reader(*schema, nullptr, nullptr, 0, 0, 0).read();
  // Concatenate the chunks as a tree, because each distinct number of operands compiles a program.
  constexpr size_t kMostPieces = 8;
  const Trace::Scope at_once(nullptr);
  while (chunks.size() > 1) {
    const Tensors pieces = std::exchange(chunks, {});
    for (size_t start = 0; start < pieces.size(); start += kMostPieces) {
      chunks.push_back(call_for_one(
          "concat", kCallersLine,
          first_n(from_nth(pieces, start), std::min(kMostPieces, pieces.size() - start)), 0));
    }
  }
  return chunks[0];
}

}  // namespace serried
