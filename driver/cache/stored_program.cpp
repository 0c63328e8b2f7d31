#include "driver/cache/stored_program.h"

#include <cstring>

#include "compiler/constants.h"
#include "driver/cache/headers.h"

namespace graph_tune {

namespace runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramSizes, instructions, registers, segments, inputs, outputs, blocks,
                                   constants, arena_bytes, is_fixed, keeps_denormals)
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorType, dtype, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorInfo, name, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Requirement, message, symbols)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Symbol, number, name, least, most, typical)
// The script, the kernels and the constants are stored as bytes.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, inputs, outputs, extended_inputs, sizes, requirements,
                                   symbol_registers, step_names, step_bytes, first_steps, live_bytes)

namespace {

// Extents share their parts, so each is written once, and named by its place in a table.
class ExtentTable {
 public:
  size_t add(const Extent& extent) {
    if (const auto found = places_.find(extent.fingerprint()); found != places_.end()) return found->second;
    Header entry;
    if (extent.is_fixed()) {
      entry = extent.fixed();
    } else if (extent.symbol() != nullptr) {
      entry = *extent.symbol();
    } else {
      const Extent::Parts parts = extent.parts();
      entry = Header::array({parts.operation, add(parts.a), add(parts.b)});
    }
    entries.push_back(std::move(entry));
    return places_[extent.fingerprint()] = entries.size() - 1;
  }

  static Extents read(const Header& entries) {
    Extents all;
    for (const Header& entry : entries) {
      if (entry.is_array()) {
        all.push_back(Extent::apply(entry[0].get<runtime::Arithmetic>(), all.at(entry[1].get<size_t>()),
                                    all.at(entry[2].get<size_t>())));
      } else {
        all.push_back(entry.is_object() ? Extent(entry.get<Symbol>()) : Extent(entry.get<int64_t>()));
      }
    }
    return all;
  }

  Header entries = Header::array();

 private:
  std::map<uint64_t, size_t> places_;
};

Header written(const ServedShapes& served) {
  ExtentTable table;
  std::vector<std::vector<size_t>> inputs;
  for (const Extents& shape : served.inputs) {
    std::vector<size_t>& places = inputs.emplace_back();
    for (const Extent& extent : shape) places.push_back(table.add(extent));
  }
  const auto margins = [&](const std::vector<Condition>& conditions) {
    std::vector<size_t> places;
    for (const Condition& condition : conditions) places.push_back(table.add(condition.margin));
    return places;
  };
  Header header{{"inputs", inputs},
                {"always", margins(served.assumptions)},
                {"if_empty", margins(served.assumptions_if_empty)}};
  header["extents"] = std::move(table.entries);
  return header;
}

ServedShapes read_served(const Header& header) {
  const Extents table = ExtentTable::read(header.at("extents"));
  ServedShapes served;
  for (const Header& places : header.at("inputs")) {
    Extents& shape = served.inputs.emplace_back();
    for (const Header& place : places) shape.push_back(table.at(place.get<size_t>()));
  }
  for (const Header& place : header.at("always"))
    served.assumptions.push_back({table.at(place.get<size_t>())});
  for (const Header& place : header.at("if_empty"))
    served.assumptions_if_empty.push_back({table.at(place.get<size_t>())});
  return served;
}

PackedData data_of(const SharedBytes& bytes) {
  return {bytes.owner, reinterpret_cast<const std::byte*>(bytes.view.data())};
}

Header binary(const void* data, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  return Header::binary({bytes, bytes + size});
}

}  // namespace

std::optional<SpecialisedProgram> read_program(const Archive& archive,
                                               const std::function<bool(const SpecialisedProgram&)>& suits) {
  const Header header = header_of(archive);
  SpecialisedProgram stored{read_served(header.at("served")), std::nullopt,
                            header.at("warnings").get<std::vector<std::string>>(),
                            header.at("program").get<Program>()};
  if (!suits(stored)) return stored;
  const auto blobs = header.at("constants").get<std::vector<Blob>>();
  if (!archive.is_intact(blobs)) return std::nullopt;
  if (const auto config = header.at("config").get<std::string>(); !config.empty())
    stored.config = parse_config(config);
  Program& program = stored.program;
  for (const Blob& blob : blobs)
    program.constants.push_back({data_of(archive.bytes_of(blob)), blob.size, false, blob.digest});
  const std::vector<uint8_t>& script = header.at("script").get_binary();
  program.script.resize(program.sizes.instructions);
  std::ranges::copy(script, reinterpret_cast<uint8_t*>(program.script.data()));
  for (const Header& kernel : header.at("kernels")) {
    const std::vector<uint8_t>& object = kernel.at(1).get_binary();
    program.kernels.push_back(
        {kernel.at(0).get<std::string>(),
         object.empty() ? nullptr : std::make_shared<const std::string>(object.begin(), object.end())});
  }
  return stored;
}

void make_and_store(SpecialisedProgram& made, Assembly assembly, const ModelCache& cache,
                    const std::string& name) {
  std::vector<Blob> blobs;
  for (const Constant& constant : assembly.constants) blobs.push_back({.size = constant.packing.bytes});
  const std::unique_ptr<ArchiveWriter> writer = cache.create(name, blobs);
  const auto store = [&](size_t i, const Constant& constant) {
    const PackedData packed = pack_alone(constant);
    const auto stored = writer->write(blobs[i], {reinterpret_cast<const char*>(packed.get()), blobs[i].size});
    return stored ? data_of(*stored) : packed;
  };
  const Pack pack = [&](std::vector<Constant> constants) { return pack_each(std::move(constants), store); };
  Program& program = made.program = make_program(std::move(assembly), writer ? pack : Pack());
  if (!writer) return;

  for (size_t i = 0; i < blobs.size(); ++i) program.constants[i].digest = blobs[i].digest;
  Header kernels = Header::array();
  for (const auto& [symbol, object] : program.kernels)
    kernels.push_back(
        Header::array({symbol, object ? binary(object->data(), object->size()) : binary(nullptr, 0)}));
  publish(*writer, {{"served", written(made.served)},
                    {"config", made.config ? to_json(*made.config) : ""},
                    {"warnings", made.warnings},
                    {"program", program},
                    {"script", binary(program.script.data(), std::span(program.script).size_bytes())},
                    {"kernels", std::move(kernels)},
                    {"constants", blobs}});
}

}  // namespace graph_tune
