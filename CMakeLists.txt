cmake_minimum_required(VERSION 3.25)
project(graph_tune VERSION 0.2.0 LANGUAGES C CXX)

option(GRAPH_TUNE_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(GRAPH_TUNE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(GRAPH_TUNE_SANITIZED_FOLDERS "" CACHE STRING "Build only the files directly in these folders with the sanitizers")
option(GRAPH_TUNE_FUZZ "Build the fuzzers, and all else with the sanitizers; needs Clang" OFF)
option(GRAPH_TUNE_PYTHON "Build the Python package; needs nanobind" OFF)
option(GRAPH_TUNE_STATIC_LLVM "Link LLVM statically, as the wheel does" OFF)

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)
include(cmake/onnx.cmake)
include(cmake/folders.cmake)

# One target a folder. USES is all that the folder may reach.
add_folder(runtime HOT LIBRARIES Threads::Threads)
add_folder(support USES runtime LIBRARIES PkgConfig::xxhash)
add_folder(graph HOT USES support LIBRARIES Boost::headers Eigen3::Eigen)
add_folder(frontends USES graph LIBRARIES Boost::headers onnx_schema PkgConfig::zip)
add_folder(plan HOT USES graph LIBRARIES nlohmann_json::nlohmann_json)
add_folder(codegen USES plan LIBRARIES llvm Threads::Threads)
add_folder(algorithms USES codegen LIBRARIES llvm)
add_folder(graph_tuner HOT USES algorithms LIBRARIES nlohmann_json::nlohmann_json)
add_folder(compiler USES algorithms LIBRARIES nlohmann_json::nlohmann_json)
add_folder(kernel_tuner HOT USES compiler
           LIBRARIES Eigen3::Eigen SQLite::SQLite3 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_folder(driver USES frontends graph_tuner kernel_tuner compiler LIBRARIES Eigen3::Eigen nlohmann_json::nlohmann_json)
add_folder(report USES driver LIBRARIES nlohmann_json::nlohmann_json)
add_folder(cli USES report LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(graph_tune cli/main.cpp)
target_link_libraries(graph_tune PRIVATE gt_cli)

# Tuning starts this program, and looks for it beside its own binary or in libexec/graph_tune.
add_executable(graph_tune_worker kernel_tuner/runner/main.cpp)
target_link_libraries(graph_tune_worker PRIVATE gt_kernel_tuner)
add_dependencies(graph_tune graph_tune_worker)

include(cmake/generated.cmake)
if(NOT SKBUILD)
  include(cmake/package.cmake)
endif()

# scripts/fetch_ort_headers.py provides them. Without them there is no provider.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ENV ONNXRUNTIME_ROOT
          PATH_SUFFIXES include/onnxruntime/core/session onnxruntime/core/session onnxruntime include)
if(ONNXRUNTIME_INCLUDE_DIR)
  add_subdirectory(provider)
endif()

if(GRAPH_TUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

if(GRAPH_TUNE_PYTHON)
  add_subdirectory(python)
endif()
