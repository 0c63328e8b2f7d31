// Turns a kernel's spec into machine code.
#pragma once

#include <string>

#include "plan/step_code.h"
#include "plan/target.h"

namespace graph_tune {

// Changes whenever generated code does. Cached objects and timings of another version are stale.
constexpr int kCodegenVersion = 2;

enum class CodeForm : uint8_t { kObject, kAssembly, kLlvmIr };

// A position-independent ELF object (or its text) that defines the kernel's symbol, holds no address of this
// process, and needs nothing but libc and libm. Safe to call from several threads.
std::string generate(const Kernel& kernel, const Target& target, CodeForm form = CodeForm::kObject);

}  // namespace graph_tune
