# The plugin for ONNX Runtime. It holds the whole engine, so that it is one file to ship.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(graph_tune_provider MODULE ${sources})
target_include_directories(graph_tune_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(graph_tune_provider PRIVATE GRAPH_TUNE_VERSION="${PROJECT_VERSION}")
target_link_libraries(graph_tune_provider PRIVATE gt_driver Boost::headers onnx_schema)
# Neither protobuf nor LLVM can be unloaded.
target_link_options(graph_tune_provider PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(graph_tune_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(graph_tune_provider graph_tune_worker)
if(NOT SKBUILD)
  install(TARGETS graph_tune_provider DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT graph_tune)
endif()
