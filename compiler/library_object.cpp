#include "compiler/library_object.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "compiler/constants.h"
#include "compiler/embedded_files.h"
#include "graph/symbols.h"
#include "support/files.h"
#include "support/process.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

// Code must reach all data of its library with offsets of 32 bits.
constexpr size_t kMaxConstantBytes = size_t{1900} << 20;

// For C and for the assembler, and also safe inside a comment.
std::string string_literal(std::string_view text) {
  constexpr std::string_view kHarmless = " _-.,:/()[]";
  std::string literal = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool as_is = byte < 0x80 && (std::isalnum(byte) || kHarmless.find(c) != std::string_view::npos);
    literal += as_is ? std::string(1, c) : fmt::format("\\{:03o}", byte);
  }
  return literal + "\"";
}

using Values = std::map<std::string, std::string, std::less<>>;

// Replaces each @key@, in one pass.
std::string expand(std::string_view text, const Values& values) {
  std::string result;
  for (size_t open = 0; (open = text.find('@')) != std::string_view::npos;) {
    const size_t close = text.find('@', open + 1);
    result.append(text.substr(0, open))
        .append(values.at(std::string(text.substr(open + 1, close - open - 1))));
    text.remove_prefix(close + 1);
  }
  return result.append(text);
}

bool multiplies_integers(const Step& step) {
  return std::ranges::any_of(step.workload.stages,
                             [](const Stage& stage) { return has_integer_data(stage.op); });
}

// Every AArch64 CPU has NEON. On x86, LLVM and the compiler have the same names for the extensions.
std::string cpu_check(const Target& target, const Plan& plan) {
  const bool needs_dots =
      !target.dot_products.empty() && std::ranges::any_of(plan.steps, multiplies_integers);
  if (!target.is_x86())
    return needs_dots ? "return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;" : "return true;";
  std::string check = "__builtin_cpu_init();\n  return true";
  std::istringstream features(target.features + (needs_dots ? ",+" + target.dot_products : ""));
  for (std::string feature; std::getline(features, feature, ',');) {
    check += fmt::format(" && __builtin_cpu_supports(\"{}\")", feature.substr(1));
  }
  return check + ";";
}

void describe_ports(const std::vector<PortType>& ports, const std::string& role, Values& values) {
  values[role + "s"] = std::to_string(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto& [name, type] = ports[i];
    const std::string shape = fmt::format("{}_shape{}", role, i);
    const std::string text = type.is_fixed() ? to_string(type) : string_literal(to_string(type));
    values["ports"] += fmt::format("   {} {}: {} {}\n", role, i, string_literal(name), text);
    if (!type.is_fixed()) values["ports_vary"] = "true";
    values["shapes"] += fmt::format("const int64_t {}[{}] = {{{}}};\n", shape, std::max(type.rank(), 1),
                                    fmt::join(open_type(type).shape, ", "));
    values["tensors"] +=
        fmt::format("{{{}, \"{}\", {}, {}, {}}},\n", string_literal(name), to_string(type.dtype), type.rank(),
                    shape, type.is_fixed() ? type.bytes().fixed() : 0);
  }
}

nlohmann::json ports_json(const std::vector<PortType>& ports) {
  nlohmann::json json = nlohmann::json::array();
  for (const auto& [name, type] : ports) json.push_back({name, to_string(type)});
  return json;
}

// What the templates leave open. No name from the model ever becomes code.
Values values_of(const Plan& plan, const Program& program, const LibraryJob& job) {
  const std::string& name = job.name;
  const int threads = job.threads;
  const runtime::ProgramSizes& sizes = program.sizes;
  const Target& target = job.target;
  const nlohmann::json description = {{"version", GRAPH_TUNE_VERSION},
                                      {"name", name},
                                      {"cpu", target.cpu},
                                      {"triple", target.triple},
                                      {"threads", threads},
                                      {"inputs", ports_json(plan.inputs)},
                                      {"outputs", ports_json(plan.outputs)},
                                      {"weights_digest", job.weights_digest}};
  std::string upper = name;
  for (char& c : upper) c = static_cast<char>(std::toupper(c));
  Values values = {
      {"name", name},
      {"NAME", upper},
      {"cpu", target.cpu},
      {"triple", target.triple},
      {"cpu_check", cpu_check(target, plan)},
      {"threads", std::to_string(threads)},
      {"description",
       string_literal(std::string(kDescriptionMark) +
                      description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))},
      {"sizes", fmt::format("{}, {}, {}, {}, {}, {}, {}, {}, {}, {}", sizes.instructions, sizes.registers,
                            sizes.segments, sizes.inputs, sizes.outputs, sizes.blocks, sizes.constants,
                            sizes.arena_bytes, sizes.is_fixed, sizes.keeps_denormals)},
      {"ports_vary", "false"},
      {"constants", std::to_string(program.constants.size())},
      {"constant_bytes", std::to_string(constant_offsets(program.constants).back())},
      {"arena_bytes", std::to_string(sizes.arena_bytes)},
      {"live_bytes", std::to_string(program.live_bytes)},
      {"has_builtins", "0"}};
  for (const char* list :
       {"ports", "shapes", "tensors", "kernels", "kernel_declarations", "requirements", "sample"})
    values[list] = "";
  describe_ports(plan.inputs, "input", values);
  describe_ports(plan.outputs, "output", values);
  values["format"] = values["ports_vary"] == "true" ? "2" : "1";
  for (const Shape& shape : job.sample) values["sample"] += fmt::format(" {}", fmt::join(shape, " "));
  for (const Requirement& requirement : program.requirements)
    values["requirements"] += string_literal(requirement.message) + ",\n";
  for (const ObjectCode& kernel : program.kernels) {
    values["kernels"] += kernel.symbol + ",\n";
    values["kernel_declarations"] +=
        fmt::format("int32_t {}(char* const*, const int64_t*);\n", kernel.symbol);
    if (!kernel.bytes) values["has_builtins"] = "1";
  }
  return values;
}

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

  const Values values = values_of(plan, program, job);
  const auto files = embedded_files();
  write_file(parts.header, expand(files.at("compiler/templates/header.h.in"), values));
  write_file(folder / "library.cpp", expand(files.at("compiler/templates/library.cpp.in"), values));
  for (const auto& [path, text] : files) {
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
