// Describes CPUs with LLVM's help.
#pragma once

#include <string>

#include "plan/target.h"

namespace graph_tune {

Target host_target();

// The target of an LLVM CPU name, for the host's architecture unless `triple` names another. An empty `cpu`
// is the architecture's baseline; "native" is the host. Throws InputError on an unknown name.
Target named_target(const std::string& cpu, const std::string& triple = "");
// The target that a config names, with no features beyond those that it lists. Throws as named_target() does.
Target stored_target(const Target& stored);

// Whether this machine can run the target's code.
// That leaves out its dot products, which as_run_here() then takes away if this machine lacks them.
bool host_can_run(const Target& target);
Target as_run_here(Target target);

}  // namespace graph_tune
