// A device that compiles the CUDA or the Metal text as C++, and runs it on one core. The threads of
// a group are coroutines, which take turns from one barrier to the next. If SERRIED_SHIM_FOLDER is
// set, the texts are left there.

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <ranges>
#include <vector>

#include "backends/gpu/device.h"
#include "core/error.h"
#include "serried/export.h"

namespace serried::shim {
namespace {

constexpr gpu::Dialect kDialect = gpu::Dialect::DIALECT;
constexpr bool kIsCuda = kDialect == gpu::Dialect::Cuda;
constexpr size_t kStackBytes = 1 << 17;
constexpr size_t kMostMetalBuffers = 31;

struct Function {
  void (*entry)(void* const* buffers, const void* numbers, unsigned group, unsigned thread,
                void (*barrier)());
  bool has_barriers;
};

struct Thread {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(kStackBytes);
  bool has_ended = false;
};

ucontext_t scheduler;
Thread* running = nullptr;
std::function<void()> body;

void barrier() { swapcontext(&running->context, &scheduler); }

void run_body() {
  body();
  running->has_ended = true;
}

void run_compiler(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) == 0)
    waitpid(child, &status, 0);
  invariant(status == 0, "the shim cannot compile a kernel");
}

class Shim final : public gpu::Device {
 public:
  Shim() : Device({kDialect, kIsCuda, 1024}) {}

  // What was never written shows as NaN, or as a position that is out of range.
  Memory allocate(int64_t bytes) override { return std::make_shared<char[]>(bytes, -1); }
  void upload(std::span<const std::byte> from, void* memory) override {
    std::memcpy(memory, from.data(), from.size());
  }
  void download(void* memory, std::span<std::byte> to) override {
    std::memcpy(to.data(), memory, to.size());
  }

  void* compile(const std::string& source) override {
    const char* const kept = std::getenv("SERRIED_SHIM_FOLDER");
    const std::filesystem::path folder =
        kept != nullptr ? kept : std::filesystem::temp_directory_path();
    const std::string text =
        folder / fmt::format("{}_{:x}.{}", getpid(), std::hash<std::string>()(source),
                             kIsCuda ? "cu" : "metal");
    const std::string library = text + ".so";
    std::ofstream(text) << source;
    run_compiler({COMPILER, "-xc++", "-std=c++20", "-O1", "-w", "-ffp-contract=off",
                  "-fno-strict-aliasing", "-shared", "-fPIC", "-I", HEADERS,
                  fmt::format("-DTEXT=\"{}\"", text),
                  std::string(HEADERS) + (kIsCuda ? "/cuda.inc" : "/metal.inc"), "-o", library});
    void* const loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    std::filesystem::remove(library);
    if (kept == nullptr) std::filesystem::remove(text);
    invariant(loaded != nullptr, "the shim cannot load a kernel");
    return new Function{reinterpret_cast<decltype(Function::entry)>(dlsym(loaded, "entry")),
                        source.find("BARRIER();") != std::string::npos};
  }

  void launch(void* handle, int64_t groups, int threads, std::span<void* const> buffers,
              std::span<const int64_t> numbers) override {
    invariant(kIsCuda || buffers.size() < kMostMetalBuffers, "Metal takes no more buffers");
    const std::scoped_lock lock(mutex_);
    const Function& function = *static_cast<Function*>(handle);
    threads_.resize(threads);
    // Backwards, to show up whatever relies on an order.
    for (int64_t group = groups - 1; group >= 0; --group) {
      body = [&] {
        function.entry(buffers.data(), numbers.data(), group, running - threads_.data(), barrier);
      };
      function.has_barriers ? run_in_turns() : run_each();
    }
  }

 private:
  void run_each() {
    for (Thread& thread : std::views::reverse(threads_)) {
      running = &thread;
      body();
    }
  }

  void run_in_turns() {
    for (Thread& thread : threads_) {
      getcontext(&thread.context);
      thread.context.uc_stack = {thread.stack.data(), 0, kStackBytes};
      thread.context.uc_link = &scheduler;
      thread.has_ended = false;
      makecontext(&thread.context, run_body, 0);
    }
    while (!threads_[0].has_ended) {
      for (Thread& thread : std::views::reverse(threads_)) {
        running = &thread;
        swapcontext(&scheduler, &thread.context);
        invariant(thread.has_ended == threads_.back().has_ended, "not all threads reach a barrier");
      }
    }
  }

  std::mutex mutex_;
  std::vector<Thread> threads_;
};

}  // namespace
}  // namespace serried::shim

extern "C" SERRIED_API serried::gpu::Device* serried_open_device() {
  return new serried::shim::Shim;
}
