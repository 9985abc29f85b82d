#include "backends/llvm/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include <mutex>

#include "backends/llvm/loop_nest.h"
#include "backends/llvm/vector_math.h"
#include "core/debug.h"
#include "core/error.h"
#include "loops/printer.h"

namespace serried::cpu {
namespace {

void expect(llvm::Error error) {
  if (error) throw InternalError(llvm::toString(std::move(error)));
}

template <class T>
T expect(llvm::Expected<T> result) {
  expect(result.takeError());
  return std::move(*result);
}

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    llvm::orc::JITTargetMachineBuilder machine{llvm::Triple(llvm::sys::getProcessTriple())};
    machine.setCPU(target_.cpu).addFeatures(target_.features);
    // A value must come out the same wherever it is computed.
    machine.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
    machine_ = expect(machine.createTargetMachine());
    jit_ = expect(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
    const llvm::orc::ExecutorSymbolDef library{llvm::orc::ExecutorAddr::fromPtr(&apply_library),
                                               llvm::JITSymbolFlags::Exported};
    expect(jit_->getMainJITDylib().define(
        llvm::orc::absoluteSymbols({{jit_->mangleAndIntern(kLibraryFunction), library}})));
  }

  StageFunction function_for(Routine& routine) {
    const std::string text = to_string(routine.stage);
    const std::scoped_lock lock(mutex_);
    if (const auto found = functions_.find(text); found != functions_.end()) return found->second;
    if (debugging("llvm") || debugging("asm")) fmt::print(stderr, "== routine\n{}", text);
    return functions_[text] = timed("llvm", [&] { return compile(routine); });
  }

  int count() {
    const std::scoped_lock lock(mutex_);
    return static_cast<int>(functions_.size());
  }

 private:
  StageFunction compile(Routine& routine) {
    const std::string name = fmt::format("serried_stage_{}", next_name_++);
    auto context = std::make_unique<llvm::LLVMContext>();
    auto module = std::make_unique<llvm::Module>(name, *context);
    module->setDataLayout(jit_->getDataLayout());
    module->setTargetTriple(jit_->getTargetTriple().str());
    emit_stage(*module, name, routine, target_);

    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(*module, &stream)) throw InternalError(problems);
    optimise(*module->getFunction(name));
    if (debugging("llvm")) module->print(llvm::errs(), nullptr);
    if (debugging("asm")) print_assembly(*module);
    expect(jit_->addIRModule({std::move(module), std::move(context)}));
    return {expect(jit_->lookup(name)).toPtr<decltype(StageFunction::entry)>()};
  }

  // The code is vectorised and hoisted already, so a few clean-ups are all that is left.
  void optimise(llvm::Function& function) {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager call_graphs;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get());
    builder.registerModuleAnalyses(modules);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, call_graphs, modules);

    llvm::FunctionPassManager passes;
    passes.addPass(llvm::PromotePass());
    passes.addPass(llvm::EarlyCSEPass());
    passes.addPass(llvm::InstCombinePass());
    passes.addPass(llvm::SimplifyCFGPass());
    passes.addPass(
        llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()), true));
    passes.run(function, functions);
  }

  void print_assembly(const llvm::Module& module) {
    llvm::SmallString<0> text;
    llvm::raw_svector_ostream stream(text);
    llvm::legacy::PassManager passes;
    machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*llvm::CloneModule(module));
    llvm::errs() << text;
  }

  const Target target_ = host_target();
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::mutex mutex_;
  std::unordered_map<std::string, StageFunction> functions_;
  int next_name_ = 0;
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
