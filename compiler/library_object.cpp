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

bool has_stage(const Plan& plan, bool (*is_wanted)(const Op&)) {
  return std::ranges::any_of(plan.steps, [&](const Step& step) {
    return std::ranges::any_of(step.workload.stages, is_wanted, &Stage::op);
  });
}

// Every AArch64 CPU has NEON. On x86, LLVM and the compiler have the same names for the extensions.
std::string cpu_check(const Target& target, const Plan& plan) {
  const bool needs_dots = !target.dot_products.empty() &&
                          (has_stage(plan, has_integer_data) || has_stage(plan, has_block_weights));
  if (!target.is_x86())
    return needs_dots ? "return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;" : "return true;";
  std::string check = "__builtin_cpu_init();\n  return true";
  std::istringstream features(
      target.features + (needs_dots ? ",+" + target.dot_products : "") +
      (target.has_bfloat16 && has_stage(plan, may_use_bfloat16) ? ",+avx512bf16" : ""));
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

std::string c_type(DType dtype, const Target& target) {
  if (dtype == DType::kFloat16) return target.is_x86() ? "_Float16" : "__fp16";
  return dtype == DType::kFloat32 ? "float" : dtype == DType::kFloat64 ? "double" : to_string(dtype) + "_t";
}

void describe_ranges(const Plan& plan, const LibraryJob& job, Values& values) {
  for (const InputRange& range : job.input_ranges) {
    const auto input = std::ranges::find(plan.inputs, range.name, &PortType::name);
    if (input == plan.inputs.end()) continue;
    const auto number = input - plan.inputs.begin();
    values["tables"] +=
        fmt::format("const float least{0}[] = {{{1:a}}};\nconst float most{0}[] = {{{2:a}}};\n", number,
                    fmt::join(range.least, ", "), fmt::join(range.most, ", "));
    values["is_like_samples"] +=
        fmt::format(" && input_of<{0}>(request, {1}).is_within({{{2}, least{1}, most{1}, {3:a}, {4:a}}})",
                    c_type(input->type.dtype, job.target), number, range.axis, range.least_variation,
                    range.most_variation);
  }
}

// `prefix` starts the symbols of its arrays.
void describe_program(const Program& program, const std::string& prefix, Values& values) {
  std::string kernels;
  std::string requirements;
  for (const Requirement& requirement : program.requirements)
    requirements += string_literal(requirement.message) + ",\n";
  for (const ObjectCode& kernel : program.kernels) {
    kernels += kernel.symbol + ",\n";
    values["declarations"] += fmt::format("int32_t {}(char* const*, const int64_t*);\n", kernel.symbol);
    if (!kernel.bytes) values["has_builtins"] = "1";
  }
  values["declarations"] += fmt::format(
      "extern const runtime::Instruction {0}_script[];\nextern const char {0}_constants[];\n", prefix);
  std::string constants;
  for (const size_t offset : constant_offsets(program.constants))
    constants += fmt::format("{}_constants + {},\n", prefix, offset);
  values["tables"] += fmt::format(
      "const runtime::Kernel {0}_kernels[] = {{{1} nullptr}};\nconst void* const {0}_addresses[] = {{{2}}};\n"
      "const char* const {0}_requirements[] = {{{3} nullptr}};\n",
      prefix, kernels, constants, requirements);
  const runtime::ProgramSizes& sizes = program.sizes;
  values["programs"] += fmt::format(
      "{{{{{{{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}, {10}}}, {0}_script, {0}_kernels, {0}_addresses}}, "
      "{0}_requirements}},\n",
      prefix, sizes.instructions, sizes.registers, sizes.segments, sizes.inputs, sizes.outputs, sizes.blocks,
      sizes.constants, sizes.arena_bytes, sizes.is_fixed, sizes.keeps_denormals);
}

// What the templates leave open, but for the programs' own tables. No name from the model ever becomes code.
Values values_of(const Plan& plan, const Program& program, const LibraryJob& job) {
  const std::string& name = job.name;
  const int threads = job.threads;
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
      {"ports_vary", "false"},
      {"constant_bytes", std::to_string(constant_offsets(program.constants).back())},
      {"arena_bytes", std::to_string(program.sizes.arena_bytes)},
      {"live_bytes", std::to_string(program.live_bytes)},
      {"has_builtins", "0"}};
  for (const char* list : {"ports", "shapes", "tensors", "tables", "is_like_samples", "sample"})
    values[list] = "";
  describe_ports(plan.inputs, "input", values);
  describe_ports(plan.outputs, "output", values);
  values["format"] = values["ports_vary"] == "true" ? "2" : "1";
  for (const Shape& shape : job.sample) values["sample"] += fmt::format(" {}", fmt::join(shape, " "));
  describe_ranges(plan, job, values);
  return values;
}

template <class T>
std::string_view bytes_in(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// The assembler takes large arrays as they are, where a compiler would have to parse them.
fs::path write_data(const Program& program, const std::string& name, const fs::path& folder) {
  const char* constants =
      program.constants.empty() ? "" : reinterpret_cast<const char*>(program.constants[0].data.get());
  const std::pair<std::string, std::string_view> arrays[] = {
      {"script", bytes_in(program.script)},
      {"constants", {constants, constant_offsets(program.constants).back()}}};
  std::string text = ".section .note.GNU-stack,\"\",%progbits\n.section .rodata\n";
  for (const auto& [array, bytes] : arrays) {
    const fs::path file = folder / fmt::format("{}_{}", name, array);
    write_file(file, bytes);
    text += fmt::format(".globl {0}_{1}\n.hidden {0}_{1}\n.balign 64\n{0}_{1}:\n", name, array);
    if (!bytes.empty()) text += ".incbin " + string_literal(file.string()) + "\n";
  }
  write_file(folder / (name + ".s"), text);
  return folder / (name + ".s");
}

Program program_of(Assembly assembly, const std::string& prefix) {
  for (Constant& constant : assembly.constants)
    constant.packing.is_verbatim = false;  // all go into one array
  // Two networks in one executable may have the same kernel for different CPUs.
  for (Kernel& kernel : assembly.kernels) {
    if (kernel.spec) kernel.symbol = prefix + "_" + kernel.symbol;
  }
  return make_program(std::move(assembly));
}

}  // namespace

LibraryParts build_library_parts(std::span<const Plan> plans, const LibraryJob& job, const fs::path& folder) {
  const LibraryParts parts{folder / "network.o", folder / "interface.h"};
  std::vector<std::string> command = job.compiler;
  command.insert(command.end(), {"-std=c++20", "-O2", "-pipe", "-fPIC", "-fno-exceptions", "-fno-rtti",
                                 "-fvisibility=hidden", "-fvisibility-inlines-hidden", "-r", "-nostdlib",
                                 "-I", folder, "-o", parts.object, folder / "library.cpp"});
  Values values;
  size_t constant_bytes = 0;
  for (const Plan& plan : plans) {
    Assembly assembly = assemble(plan, job.target);
    if ((constant_bytes += packed_bytes(assembly.constants)) > kMaxConstantBytes) {
      throw UnsupportedError(fmt::format("the packed weights take {} MiB, and a library holds at most {} MiB",
                                         constant_bytes >> 20, kMaxConstantBytes >> 20));
    }
    job.checkpoint();
    const std::string prefix = fmt::format("{}_program{}", job.name, &plan - plans.data());
    const Program program = program_of(std::move(assembly), prefix);
    if (values.empty()) values = values_of(plan, program, job);
    describe_program(program, prefix, values);
    command.push_back(write_data(program, prefix, folder));
    for (const auto& [symbol, bytes] : program.kernels) {
      if (!bytes) continue;
      command.push_back(folder / fmt::format("kernel{}.o", command.size()));
      write_file(command.back(), *bytes);
    }
  }
  const auto files = embedded_files();
  write_file(parts.header, expand(files.at("compiler/templates/header.h.in"), values));
  write_file(folder / "library.cpp", expand(files.at("compiler/templates/library.cpp.in"), values));
  for (const auto& [path, text] : files) {
    fs::create_directories((folder / path).parent_path());
    write_file(folder / path, text);
  }
  job.checkpoint();
  run_command(command);
  return parts;
}

}  // namespace graph_tune
