// Lowers every step of a plan and lays the results out as one program. No code is generated and no weight is
// touched yet, so this is cheap, and works for any target.
#pragma once

#include <string>
#include <vector>

#include "compiler/arena_plan.h"
#include "compiler/script.h"
#include "plan/plan.h"
#include "plan/step_code.h"
#include "plan/target.h"
#include "runtime/program.h"

namespace graph_tune {

// A packing, or a constant buffer that some step reads as it is.
struct Constant {
  Packing packing;
  std::vector<Tensor> operands;  // what `packing.fill` reads
  std::string identity;          // equal only for equal bytes, for as long as the operands live
};

struct Assembly {
  Target target;
  runtime::ProgramSizes sizes;
  std::vector<runtime::Instruction> script;
  std::vector<Requirement> requirements;
  std::vector<Kernel> kernels;                      // distinct
  std::vector<Constant> constants;                  // in the order of their first use
  std::vector<std::vector<uint32_t>> step_kernels;  // the numbers of those that each step calls
  ArenaPlan arena;
  std::vector<int> first_steps;  // phase p runs the steps first_steps[p] to first_steps[p + 1]
};

Assembly assemble(const Plan& plan, const Target& target);

}  // namespace graph_tune
