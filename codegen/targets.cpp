#include "codegen/targets.h"

#include <fmt/format.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <mutex>

#include "codegen/machine.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

// The extensions that generated code may use. A CPU's name only tunes the code, so one library runs on
// every CPU that has these.
constexpr std::string_view kX86Features[] = {"sse4.2",  "avx",      "avx2",     "fma",
                                             "avx512f", "avx512dq", "avx512bw", "avx512vl"};

const llvm::Target& back_end(const std::string& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string why;
  const llvm::Triple parsed(triple);
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, why);
  const bool known = parsed.getArch() == llvm::Triple::x86_64 || parsed.getArch() == llvm::Triple::aarch64;
  if (found == nullptr || !known || !parsed.isOSLinux()) {
    throw InputError(fmt::format(
        R"(cannot generate code for "{}"; the targets are x86_64-linux-gnu and aarch64-linux-gnu)", triple));
  }
  return *found;
}

bool is_x86(const std::string& triple) { return llvm::Triple(triple).isX86(); }

Target describe(const std::string& triple, const std::string& cpu,
                llvm::function_ref<bool(std::string_view)> has) {
  if (!is_x86(triple))
    return {.triple = triple,
            .cpu = cpu,
            .features = "+neon",
            .lanes = 4,
            .registers = 32,
            .dot_products = has("dotprod") ? "dotprod" : ""};
  Target target{triple, cpu, "", 4, 16};
  // Xeon Phi has the foundation of AVX-512 without the rest.
  const bool avx512 = has("avx512f") && has("avx512dq") && has("avx512bw") && has("avx512vl");
  for (const std::string_view feature : kX86Features) {
    if (feature.starts_with("avx512") ? avx512 : has(feature)) {
      target.features += fmt::format("{}+{}", target.features.empty() ? "" : ",", feature);
    }
  }
  if (has("avx")) target.lanes = 8;
  if (avx512) std::tie(target.lanes, target.registers, target.l2_bytes) = std::tuple(16, 32, 1 << 20);
  if (const char* vnni = avx512 ? "avx512vnni" : "avxvnni"; has(vnni)) target.dot_products = vnni;
  target.has_bfloat16 = avx512 && has("avx512bf16");
  return target;
}

// The caches of this machine, which also runs the code of any other CPU that is named for tuning.
Target with_host_caches(Target target) {
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

bool host_has(std::string_view feature) {
#ifdef __aarch64__
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;  // LLVM does not ask for it
#endif
  static const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return features.lookup(feature);
}

}  // namespace

Target host_target() {
  static const Target host =
      with_host_caches(describe(llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), host_has));
  return host;
}

Target named_target(const std::string& cpu, const std::string& triple) {
  Target host = host_target();
  std::string full = triple.empty() ? host.triple : llvm::Triple::normalize(triple);
  const llvm::Target& generator = back_end(full);
  if (llvm::Triple(full).getArch() == llvm::Triple(host.triple).getArch()) full = host.triple;
  if (cpu == "native" && full == host.triple) return host;

  const std::string name = !cpu.empty() ? cpu : is_x86(full) ? "x86-64" : "generic";
  using Subtarget = std::unique_ptr<llvm::MCSubtargetInfo>;
  if (!Subtarget(generator.createMCSubtargetInfo(full, "", ""))->isCPUStringValid(name)) {
    throw InputError(
        fmt::format(R"(LLVM knows no CPU "{}" for {}; names are such as {})", name, full,
                    is_x86(full) ? "haswell, skylake-avx512 and znver3" : "cortex-a72 and neoverse-n1"));
  }
  const Subtarget info(generator.createMCSubtargetInfo(full, name, ""));
  const Target target = describe(
      full, name, [&](std::string_view feature) { return info->checkFeatures(fmt::format("+{}", feature)); });
  return host_can_run(target) ? with_host_caches(target) : target;
}

Target stored_target(const Target& stored) {
  const Target named = named_target(stored.cpu, stored.triple);
  Target target = describe(named.triple, named.cpu, [&](std::string_view feature) {
    return stored.has(std::string(feature)) || feature == stored.dot_products ||
           (feature == "avx512bf16" && stored.has_bfloat16);
  });
  std::tie(target.l1_bytes, target.l2_bytes) = std::pair(stored.l1_bytes, stored.l2_bytes);
  return target;
}

bool host_can_run(const Target& target) {
  if (llvm::Triple(target.triple).getArch() != llvm::Triple(host_target().triple).getArch()) return false;
  llvm::SmallVector<llvm::StringRef> features;
  llvm::StringRef(target.features).split(features, ',', -1, false);
  return !is_x86(target.triple) ||
         std::ranges::all_of(features, [](llvm::StringRef f) { return host_has(f.drop_front()); });
}

Target as_run_here(Target target) {
  if (host_can_run(target) && !host_has(target.dot_products)) target.dot_products.clear();
  if (host_can_run(target) && !host_has("avx512bf16")) target.has_bfloat16 = false;
  return target;
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  const std::string features = target.features +
                               (target.is_x86() && target.converts_halves() ? ",+f16c" : "") +
                               (target.dot_products.empty() ? "" : ",+" + target.dot_products) +
                               (target.has_bfloat16 ? ",+avx512bf16" : "");
  return std::unique_ptr<llvm::TargetMachine>(
      back_end(target.triple)
          .createTargetMachine(target.triple, is_x86(target.triple) ? "x86-64" : "generic", features, {},
                               llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

}  // namespace graph_tune
