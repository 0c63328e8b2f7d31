// Most of graph_tune's own code, LLVM above all, runs only while a network is made. Its pages need not stay
// in the memory of a process that then only runs that network.
#pragma once

namespace graph_tune {

// Unmaps the unchanged pages of the file that holds this code. They stay in the system's cache, from where
// those that are used again come back by themselves. Safe while other threads run that code.
void unmap_idle_code();

}  // namespace graph_tune
