// Writes the text of a standalone library. No name from the model ever becomes code.
#pragma once

#include <string>
#include <string_view>

#include "compiler/library_object.h"
#include "compiler/program.h"

namespace graph_tune {

// A library holds these words, and after them a JSON object that describes it, up to a zero byte.
constexpr std::string_view kDescriptionMark = "graph_tune library description: ";

struct LibrarySource {
  std::string header;  // C
  std::string source;  // C++; includes the header as "interface.h", and runtime/
};

LibrarySource library_source(const Plan& plan, const Program& program, const LibraryJob& job);
// A string literal for C and for the assembler, which is also safe inside a comment.
std::string string_literal(std::string_view text);

}  // namespace graph_tune
