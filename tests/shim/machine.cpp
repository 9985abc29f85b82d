#include "machine.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <ranges>
#include <vector>

#include "core/error.h"

namespace serried::shim {
namespace {

constexpr size_t kStackBytes = 1 << 17;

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

std::mutex mutex;
std::vector<Thread> threads;

void run_each() {
  for (Thread& thread : std::views::reverse(threads)) {
    running = &thread;
    body();
  }
}

void run_in_orders() {
  for (Thread& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, kStackBytes};
    thread.context.uc_link = &scheduler;
    thread.has_ended = false;
    makecontext(&thread.context, run_body, 0);
  }
  while (!threads[0].has_ended) {
    for (Thread& thread : std::views::reverse(threads)) {
      running = &thread;
      swapcontext(&scheduler, &thread.context);
      invariant(thread.has_ended == threads.back().has_ended, "not all threads reach a barrier");
    }
  }
}

}  // namespace

void* shim_compile(const char* given, bool is_cuda) {
  const std::string source = given;
  const char* const kept = std::getenv("SERRIED_SHIM_FOLDER");
  const std::filesystem::path folder =
      kept != nullptr ? kept : std::filesystem::temp_directory_path();
  const std::string text =
      folder / fmt::format("{}_{:x}.{}", getpid(), std::hash<std::string>()(source),
                           is_cuda ? "cu" : "metal");
  const std::string library = text + ".so";
  std::ofstream(text) << source;
  run_compiler({COMPILER, "-xc++", "-std=c++20", "-O1", "-w", "-ffp-contract=off",
                "-fno-strict-aliasing", "-shared", "-fPIC", "-I", HEADERS,
                fmt::format("-DTEXT=\"{}\"", text),
                std::string(HEADERS) + (is_cuda ? "/cuda.inc" : "/metal.inc"), "-o", library});
  void* const loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove(library);
  if (kept == nullptr) std::filesystem::remove(text);
  invariant(loaded != nullptr, "the shim cannot load a kernel");
  return new Function{reinterpret_cast<decltype(Function::entry)>(dlsym(loaded, "entry")),
                      source.find("BARRIER();") != std::string::npos};
}

void shim_launch(void* handle, int64_t groups, int group_size, void* const* buffers,
                 const void* numbers) {
  const std::scoped_lock lock(mutex);
  const Function& function = *static_cast<Function*>(handle);
  threads.resize(group_size);
  // Backwards, to show up whatever relies on an order.
  for (int64_t group = groups - 1; group >= 0; --group) {
    body = [&] { function.entry(buffers, numbers, group, running - threads.data(), barrier); };
    function.has_barriers ? run_in_orders() : run_each();
  }
}

}  // namespace serried::shim
