// The one way from an assembly to a program.
#pragma once

#include <functional>

#include "compiler/assembly.h"

namespace graph_tune {

// Gives the data of each constant, as pack_constants() does.
using Pack = std::function<std::vector<PackedData>(std::vector<Constant>)>;

// Generates the kernels that shared_object_cache() lacks, on all cores, and packs the constants. A weight
// that only the assembly holds is freed as soon as it is packed.
Program make_program(Assembly assembly, const Pack& pack = {});

}  // namespace graph_tune
