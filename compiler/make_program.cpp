#include "compiler/constants.h"
#include "support/cores.h"

namespace graph_tune {

Program make_program(Assembly assembly, const Pack& pack) {
  Program program = std::move(assembly.program);
  // Packing comes first, since it frees the model's weights before the compiler needs its memory.
  for (const Constant& constant : assembly.constants)
    program.constants.push_back({nullptr, constant.packing.bytes, constant.packing.is_weights});
  std::vector<PackedData> packed = (pack ? pack : pack_constants)(std::move(assembly.constants));
  for (size_t i = 0; i < packed.size(); ++i) program.constants[i].data = std::move(packed[i]);

  const std::vector<ObjectCode> objects =
      shared_object_cache().get(assembly.kernels, assembly.target, usable_cores());
  auto object = objects.begin();
  for (const Kernel& kernel : assembly.kernels)
    program.kernels.push_back(kernel.spec ? *object++ : ObjectCode{kernel.symbol});
  return program;
}

}  // namespace graph_tune
