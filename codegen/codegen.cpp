#include "codegen/codegen.h"

#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include <stdexcept>

#include "codegen/builder.h"
#include "codegen/machine.h"
#include "plan/kernel_spec.h"

namespace graph_tune {
namespace {

// Making a machine costs as much as compiling a small kernel, and one must not be shared between threads.
llvm::LLVMTargetMachine& machine_for(const Target& target) {
  thread_local Target described;
  thread_local std::unique_ptr<llvm::TargetMachine> machine;
  if (machine == nullptr || described != target) {
    machine = make_machine(target);
    described = target;
  }
  return static_cast<llvm::LLVMTargetMachine&>(*machine);
}

// The emitters write the instructions that they want in the order that they want. So no optimiser runs, and
// neither do the back end's passes that would only spend time, or reorder a full register file into spills.
class LeanPassManager : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    static constexpr llvm::StringRef kSkipped[] = {
        "loop-reduce",         "canon-freeze",  "consthoist",
        "mergeicmps",          "expand-memcmp", "interleaved-access",
        "machine-scheduler",   "post-RA-sched", "postmisched",
        "machine-combiner",    "machine-sink",  "early-tailduplication",
        "x86-cmov-conversion", "x86-avoid-SFB", "x86-domain-reassignment",
        "x86-optimize-LEAs"};
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info == nullptr || !llvm::is_contained(kSkipped, info->getPassArgument()))
      return PassManager::add(pass);
    delete pass;
  }
};

void emit_machine_code(llvm::LLVMTargetMachine& machine, llvm::Module& module, llvm::CodeGenFileType type,
                       llvm::raw_pwrite_stream& out) {
  LeanPassManager passes;
  llvm::TargetPassConfig* config = machine.createPassConfig(passes);
  auto* info = new llvm::MachineModuleInfoWrapperPass(&machine);
  passes.add(config);  // the manager owns its passes
  passes.add(info);
  config->setDisableVerify(true);
  if (config->addISelPasses()) throw std::logic_error("LLVM cannot select instructions for this target");
  config->addMachinePasses();
  config->setInitialized();
  if (machine.addAsmPrinter(passes, out, nullptr, type, info->getMMI().getContext())) {
    throw std::logic_error("LLVM cannot write code for this target");
  }
  passes.run(module);
}

}  // namespace

std::string generate(const Kernel& kernel, const Target& target, CodeForm form) {
  llvm::LLVMTargetMachine& machine = machine_for(target);
  llvm::LLVMContext context;
  llvm::Module module(kernel.symbol, context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine.createDataLayout());
  emit::Builder builder(module, kernel.symbol, target.with_lanes(kernel.spec->lanes),
                        kernel.spec->parameters);
  kernel.spec->emit(builder);
  builder.finish();
  module.getFunction(kernel.symbol)->addFnAttr("tune-cpu", target.cpu);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  if (llvm::verifyModule(module, &out)) throw std::logic_error("invalid IR: " + bytes.str().str());
  if (form == CodeForm::kLlvmIr) {
    module.print(out, nullptr);
  } else {
    const bool text = form == CodeForm::kAssembly;
    emit_machine_code(machine, module,
                      text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile, out);
  }
  return bytes.str().str();
}

}  // namespace graph_tune
