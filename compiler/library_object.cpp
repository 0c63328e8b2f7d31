#include "compiler/library_object.h"

#include <fmt/format.h>

#include "compiler/constants.h"
#include "compiler/embedded_files.h"
#include "compiler/library_source.h"
#include "compiler/make_program.h"
#include "graph_tune/error.h"
#include "support/files.h"
#include "support/process.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

// Code must reach all data of its library with offsets of 32 bits.
constexpr size_t kMaxConstantBytes = size_t{1900} << 20;

template <class T>
std::string_view bytes_in(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// The assembler takes large arrays as they are, where a compiler would have to parse them.
fs::path write_data(const Program& program, const std::string& name, const fs::path& folder) {
  const std::vector<size_t> offsets = constant_offsets(program.constants);
  const char* constants =
      program.constants.empty() ? "" : reinterpret_cast<const char*>(program.constants[0].data.get());
  const std::pair<std::string, std::string_view> arrays[] = {{"script", bytes_in(program.script)},
                                                             {"constant_offsets", bytes_in(offsets)},
                                                             {"constants", {constants, offsets.back()}}};
  std::string text = ".section .note.GNU-stack,\"\",%progbits\n.section .rodata\n";
  for (const auto& [array, bytes] : arrays) {
    write_file(folder / array, bytes);
    text += fmt::format(".globl {0}_{1}\n.hidden {0}_{1}\n.balign 64\n{0}_{1}:\n", name, array);
    if (!bytes.empty()) text += ".incbin " + string_literal((folder / array).string()) + "\n";
  }
  write_file(folder / "data.s", text);
  return folder / "data.s";
}

}  // namespace

LibraryParts build_library_parts(const Plan& plan, const LibraryJob& job, const fs::path& folder) {
  Assembly assembly = assemble(plan, job.target);
  const size_t constant_bytes = packed_bytes(assembly.constants);
  if (constant_bytes > kMaxConstantBytes) {
    throw UnsupportedError(fmt::format("the packed weights take {} MiB, and a library holds at most {} MiB",
                                       constant_bytes >> 20, kMaxConstantBytes >> 20));
  }
  for (Constant& constant : assembly.constants) constant.packing.verbatim.reset();  // all go into one array
  // Two networks in one program may have the same kernel for different CPUs.
  for (Kernel& kernel : assembly.kernels) {
    if (kernel.spec) kernel.symbol = job.name + "_" + kernel.symbol;
  }

  job.checkpoint();
  const Program program = make_program(std::move(assembly));
  const LibraryParts parts{folder / "network.o", folder / "interface.h"};

  const LibrarySource source = library_source(plan, program, job);
  write_file(parts.header, source.header);
  write_file(folder / "library.cpp", source.source);
  for (const auto& [path, text] : embedded_files()) {
    fs::create_directories((folder / path).parent_path());
    write_file(folder / path, text);
  }

  std::vector<std::string> command = job.compiler;
  command.insert(command.end(), {"-std=c++20", "-O2", "-pipe", "-fPIC", "-fno-exceptions", "-fno-rtti",
                                 "-fvisibility=hidden", "-r", "-nostdlib", "-I", folder, "-o", parts.object,
                                 folder / "library.cpp", write_data(program, job.name, folder)});
  for (const auto& [symbol, bytes] : program.kernels) {
    if (!bytes) continue;
    command.push_back(folder / fmt::format("kernel{}.o", command.size()));
    write_file(command.back(), *bytes);
  }
  job.checkpoint();
  run_command(command);
  return parts;
}

}  // namespace graph_tune
