# The libFuzzer targets; docs/development.md says how to run them. Other builds only compile them, so that they
# keep up with the readers.
function(add_fuzzer name folder)
  if(GRAPH_TUNE_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cpp)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE gt_${folder})
endfunction()

add_fuzzer(onnx frontends)
add_fuzzer(npz frontends)
add_fuzzer(records kernel_tuner)
add_fuzzer(config graph_tuner)

# The mutator needs reflection, which the lite runtime lacks. It gets classes of its own, in another namespace.
file(READ ${onnx_root}/onnx/onnx-ml.proto schema)
string(REPLACE "package onnx;" "package reflected;" schema "${schema}")
string(REPLACE "LITE_RUNTIME" "CODE_SIZE" schema "${schema}")
file(CONFIGURE OUTPUT ${onnx_root}/onnx/reflected.proto CONTENT "@schema@" @ONLY)
add_onnx_classes(onnx_reflected reflected libprotobuf)
target_compile_options(onnx_reflected PRIVATE -O0)

target_sources(onnx_fuzzer PRIVATE onnx_mutator.cpp)
target_link_libraries(onnx_fuzzer PRIVATE onnx_reflected)
target_link_libraries(config_fuzzer PRIVATE gt_frontends)
target_compile_definitions(config_fuzzer PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
