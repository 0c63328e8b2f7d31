// The one way from a plan to a program: assemble(), and then make_program().
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "plan/plan.h"
#include "plan/step_code.h"
#include "plan/target.h"

namespace graph_tune {

// A packing, or a constant buffer that some step reads as it is.
struct Constant {
  Packing packing;
  Tensor operand;        // what `packing.fill` reads
  std::string identity;  // equal only for equal bytes, for as long as the operand lives
};

struct Assembly {
  Target target;
  Program program;                                  // still without its kernels and constants
  std::vector<Kernel> kernels;                      // distinct
  std::vector<Constant> constants;                  // in the order of their first use
  std::vector<std::vector<uint32_t>> step_kernels;  // the numbers of those that each step calls
};

// Lowers every step and lays the results out. No code is generated and no weight is touched yet, so this is
// cheap, and works for any target.
Assembly assemble(const Plan& plan, const Target& target);

// Gives the data of each constant, as pack_constants() does.
using Pack = std::function<std::vector<PackedData>(std::vector<Constant>)>;

// Generates the kernels that shared_object_cache() lacks, on all cores, and packs the constants. A weight
// that only the assembly holds is freed as soon as it is packed.
Program make_program(Assembly assembly, const Pack& pack = {});

}  // namespace graph_tune
