// Tells the programs that one build of graph_tune has stored from another's.
#pragma once

namespace graph_tune {

// A hash of all the sources that shape a program, and of LLVM's version. The build writes its definition.
const char* engine_hash();

}  // namespace graph_tune
