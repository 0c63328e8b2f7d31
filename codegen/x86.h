// x86 instructions that LLVM only offers as an intrinsic for each width of register.
#pragma once

#include <array>

#include "codegen/builder.h"

namespace graph_tune::emit {

// For registers of 4, 8 and 16 lanes.
using ByWidth = std::array<llvm::Intrinsic::ID, 3>;

// Each argument fills a vector register. Where the instruction is narrower than that, as with AVX alone, it
// runs on each part.
Value x86_call(Builder& k, const ByWidth& instruction, const Values& arguments);

}  // namespace graph_tune::emit
