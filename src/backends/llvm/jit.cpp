#include "backends/llvm/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>
#include <set>

#include "backends/llvm/code_cache.h"
#include "backends/llvm/expect.h"
#include "backends/llvm/object_code.h"
#include "backends/llvm/vector_math.h"
#include "core/algorithm.h"
#include "core/debug.h"
#include "loops/printer.h"

namespace serried::cpu {
namespace {

std::string description_of(const Target& target) {
  const std::set features(target.features.begin(), target.features.end());
  return fmt::format("{} {} {}\n", llvm::sys::getProcessTriple(), target.cpu,
                     join(features, std::identity(), ""));
}

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    jit_ = expect(llvm::orc::LLJITBuilder().create());
    const llvm::orc::ExecutorSymbolDef library{llvm::orc::ExecutorAddr::fromPtr(&apply_library),
                                               llvm::JITSymbolFlags::Exported};
    expect(jit_->getMainJITDylib().define(
        llvm::orc::absoluteSymbols({{jit_->mangleAndIntern(kLibraryFunction), library}})));
  }

  StageFunction function_for(Routine& routine) {
    const std::string key = cache_key(machine_ + to_string(routine.stage));
    Slot& slot = slot_of(key);
    const std::scoped_lock lock(slot.mutex);
    if (!slot.function) slot.function = linked(code_for(routine, key), key);
    return *slot.function;
  }

  int count() {
    const std::scoped_lock lock(mutex_);
    return static_cast<int>(slots_.size());
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<StageFunction> function;
  };

  static std::string name_of(const std::string& key) { return "serried_stage_" + key; }

  Slot& slot_of(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return slots_[key];
  }

  std::string code_for(Routine& routine, const std::string& key) const {
    const bool is_watched = debugging("llvm") || debugging("asm");
    if (auto kept = is_watched ? std::nullopt : cache_.load(key)) return std::move(*kept);
    std::string code = timed("llvm", [&] { return object_code(routine, name_of(key), target_); });
    cache_.store(key, code);
    return code;
  }

  StageFunction linked(const std::string& code, const std::string& key) {
    const std::scoped_lock lock(mutex_);
    expect(jit_->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(code)));
    return {expect(jit_->lookup(name_of(key))).toPtr<decltype(StageFunction::entry)>()};
  }

  const Target target_ = host_target();
  const std::string machine_ = description_of(target_);
  const CodeCache cache_{CodeCache::default_folder()};
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
};

Jit& the_jit() {
  // Never destroyed: other threads may still be in its code when the process exits.
  static Jit* const jit = new Jit;
  return *jit;
}

}  // namespace

StageFunction compile_routine(Routine& routine) { return the_jit().function_for(routine); }

int compiled_routines() { return the_jit().count(); }

}  // namespace serried::cpu
