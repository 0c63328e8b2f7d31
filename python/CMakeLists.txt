# The package graph_tune. A wheel installs it, and any other build stages it in build/python/.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(graph_tune_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN graph_tune ${sources})
target_compile_definitions(graph_tune_python PRIVATE GRAPH_TUNE_VERSION="${PROJECT_VERSION}")
target_link_libraries(graph_tune_python PRIVATE gt_cli)
target_link_options(graph_tune_python PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
set(staged ${CMAKE_CURRENT_BINARY_DIR}/graph_tune)
set_target_properties(graph_tune_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${staged})
add_dependencies(graph_tune_python graph_tune_worker)

if(TARGET graph_tune_provider)
  add_dependencies(graph_tune_python graph_tune_provider)
  set(provider graph_tune_provider)
  set(provider_file ${PROJECT_BINARY_DIR}/libgraph_tune_provider.so)
endif()

if(SKBUILD)
  # LLVM's library need not be on the system's search path.
  set_target_properties(graph_tune_python graph_tune_worker PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS graph_tune_python graph_tune_worker ${provider} DESTINATION graph_tune COMPONENT python)
  return()
endif()

file(MAKE_DIRECTORY ${staged})
file(GLOB package_files CONFIGURE_DEPENDS graph_tune/*.py graph_tune/*.pyi graph_tune/_startup)
foreach(file IN LISTS package_files provider_file ITEMS ${PROJECT_BINARY_DIR}/graph_tune_worker)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${staged}/${name} SYMBOLIC)
endforeach()

if(GRAPH_TUNE_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR} TIMEOUT 1200)
  set(routes command session range)
  if(TARGET graph_tune_provider)
    list(APPEND routes provider)
    set_property(TEST python APPEND PROPERTY ENVIRONMENT ONNXRUNTIME_INCLUDE_DIR=${ONNXRUNTIME_INCLUDE_DIR})
  endif()
  add_test(NAME random_graphs
           COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tests/fuzz/random_graphs.py --count 60 --routes ${routes}
                   --tuner $<TARGET_FILE:graph_tune> --folder ${PROJECT_BINARY_DIR}/random_graphs)
  set_tests_properties(random_graphs PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()
