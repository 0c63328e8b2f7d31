// A program as an archive in the cache: the packed weights and the machine code are its blobs.
#pragma once

#include "compiler/assembly.h"
#include "driver/cache/model_cache.h"
#include "driver/model.h"
#include "graph_tuner/config/config.h"

namespace graph_tune {

// A program, with all else that a session would have learned by compiling it.
struct SpecialisedProgram {
  ServedShapes served;
  std::optional<Config> config;  // that it follows, as fitted to the model
  std::vector<std::string> warnings;
  Program program;
};

// Nothing if it is damaged. Its code and weights are read only if it `suits`, judged without them.
std::optional<SpecialisedProgram> read_program(const Archive& archive,
                                               const std::function<bool(const SpecialisedProgram&)>& suits);

// Makes the program, with its weights packed straight into the archive `name`, so that they never take up the
// process's own memory. Where that cannot be written, they do.
void make_and_store(SpecialisedProgram& made, Assembly assembly, const ModelCache& cache,
                    const std::string& name);

}  // namespace graph_tune
