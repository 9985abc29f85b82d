// For libFuzzer: whatever Serried reads that another program wrote. It may throw only Error.

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <deque>

#include "api/arrow/abi.h"
#include "backends/selection.h"
#include "serried/serried.h"

namespace {

namespace sr = serried;

void read_specs(FuzzedDataProvider& input) {
  std::vector<std::string> specs;
  do {
    specs.push_back(input.ConsumeRandomLengthString());
  } while (input.remaining_bytes() > 0 && specs.size() < 3);
  const sr::Inference inference = sr::infer([](const sr::Tensors& all) { return all; }, specs);
  for (const sr::Spec& result : inference.results) to_string(result);
}

/// Its buffers are as long as it says, which no reader can check. All else is arbitrary.
class ArrowNest {
 public:
  explicit ArrowNest(FuzzedDataProvider& input) {
    Level* parent = nullptr;
    do {
      Level& level = levels_.emplace_back(input);
      if (parent != nullptr) parent->adopt(level);
      parent = &level;
    } while (input.ConsumeBool());
  }

  sr::Tensor read() { return sr::from_arrow(&levels_[0].array, &levels_[0].schema); }

 private:
  struct Level {
    explicit Level(FuzzedDataProvider& input)
        : format(input.ConsumeBool()
                     ? input.ConsumeRandomLengthString(24)
                     : input.PickValueInArray({"+l", "+L", "+w:2", "b", "i", "g"})) {
      const auto small = [&](int64_t most) {
        return input.ConsumeIntegralInRange<int64_t>(-1, most);
      };
      array.length = small(9);
      array.null_count = small(1);
      array.offset = small(3);
      array.n_buffers = small(2);
      const size_t count = std::max<int64_t>(array.length + array.offset, 0);
      validity = input.ConsumeBytes<uint8_t>((count + 7) / 8);
      validity.resize((count + 7) / 8, 0xff);
      values.resize(count + 1);
      for (int64_t& value : values)
        value = input.ConsumeBool() ? input.ConsumeIntegral<int64_t>() : small(9);
      buffers = {input.ConsumeBool() ? validity.data() : nullptr,
                 input.ConsumeBool() ? nullptr : values.data()};
      array.buffers = buffers.data();
      array.release = [](ArrowArray* self) { self->release = nullptr; };
      schema.format = format.c_str();
      schema.release = [](ArrowSchema* self) { self->release = nullptr; };
    }

    void adopt(Level& child) {
      children = {&child.array, &child.schema};
      array.n_children = schema.n_children = 1;
      array.children = &children.first;
      schema.children = &children.second;
    }

    std::string format;
    std::vector<uint8_t> validity;
    std::vector<int64_t> values;
    std::array<const void*, 2> buffers{};
    std::pair<ArrowArray*, ArrowSchema*> children{};
    ArrowArray array{};
    ArrowSchema schema{};
  };

  std::deque<Level> levels_;
};

void read_arrow(FuzzedDataProvider& input) {
  ArrowNest nest(input);
  to_string(nest.read());
}

void read_codegen(FuzzedDataProvider& input) {
  const std::string name = input.ConsumeRemainingBytesAsString();
  // These would start a driver, which is not Serried's to check.
  if (name.starts_with("cuda") || name.starts_with("opencl") || name.starts_with("halide")) return;
  sr::backend_named(name);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  FuzzedDataProvider input(data, size);
  input.PickValueInArray({read_specs, read_arrow, read_codegen})(input);
  return 0;
} catch (const sr::Error&) {
  return 0;
}
