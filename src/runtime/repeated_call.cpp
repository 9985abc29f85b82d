#include "runtime/repeated_call.h"

namespace serried {

class RepeatedCall::Listener final : public Host {
 public:
  Listener(Host& host, std::vector<Request>& requests) : host_(host), requests_(requests) {}

  View describe(BufferId buffer, DType dtype) override {
    View view = host_.describe(buffer, dtype);
    requests_.push_back({Request::Kind::Describe, buffer, dtype, view.shape, view.strides});
    return view;
  }

  std::vector<int64_t> sizes_of(BufferId buffer) override {
    requests_.push_back({Request::Kind::Sizes, buffer, {}, host_.sizes_of(buffer), {}});
    return requests_.back().shape;
  }

  View allocate(BufferId buffer, DType dtype, std::span<const int64_t> shape,
                std::span<const int64_t> strides) override {
    requests_.push_back({Request::Kind::Allocate,
                         buffer,
                         dtype,
                         {shape.begin(), shape.end()},
                         {strides.begin(), strides.end()}});
    return host_.allocate(buffer, dtype, shape, strides);
  }

  void call(const HostCall& call, std::span<const int64_t> sizes) override {
    host_.call(call, sizes);
  }
  void release(BufferId buffer) override { host_.release(buffer); }
  void run_unlocked(const std::function<void()>& work) override { host_.run_unlocked(work); }

 private:
  Host& host_;
  std::vector<Request>& requests_;
};

RepeatedCall::RepeatedCall(Executable& executable, Host& host, const Workers& workers)
    : buffers_(executable.program().buffers.size()) {
  Listener listener(host, requests_);
  symbols_ = executable.run(listener, workers, &replay_);
}

bool RepeatedCall::run(Host& host, const std::function<Workers()>& workers) const {
  const auto addresses = std::make_unique_for_overwrite<std::byte*[]>(buffers_);
  for (const auto& [kind, buffer, dtype, shape, strides] : requests_) {
    if (kind == Request::Kind::Allocate) {
      addresses[buffer] = host.allocate(buffer, dtype, shape, strides).data;
    } else if (kind == Request::Kind::Describe) {
      const View view = host.describe(buffer, dtype);
      if (view.shape != shape || view.strides != strides) return false;
      addresses[buffer] = view.data;
    } else if (host.sizes_of(buffer) != shape) {
      return false;
    }
  }
  const std::span all(addresses.get(), buffers_);
  if (replay_.is_brief()) return replay_.run(all, kSingleThread);
  bool has_passed = false;
  host.run_unlocked([&] { has_passed = replay_.run(all, workers()); });
  return has_passed;
}

}  // namespace serried
