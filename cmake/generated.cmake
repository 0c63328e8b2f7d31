# Sources that the build writes.

# hash_sources(TARGET HEADER FUNCTION patterns...) makes the function give a hash of the files and LLVM's version.
function(hash_sources target header name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  add_custom_command(
    OUTPUT generated/${name}.cpp
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${files}" -DSALT=${LLVM_PACKAGE_VERSION} -DHEADER=${header} -DFUNCTION=${name}
            -DOUTPUT=generated/${name}.cpp -P ${CMAKE_CURRENT_LIST_DIR}/hash_sources.cmake
    DEPENDS ${files} ${CMAKE_CURRENT_LIST_DIR}/hash_sources.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated/${name}.cpp)
endfunction()
hash_sources(gt_codegen codegen/source_hash.h codegen_source_hash algorithms/* codegen/* plan/kernel_spec.*)
hash_sources(gt_driver driver/cache/engine_hash.h engine_hash runtime/* support/* graph/* frontends/* plan/* codegen/*
             algorithms/* graph_tuner/* compiler/* kernel_tuner/* driver/* provider/* include/*)

# embed_files(TARGET HEADER patterns...) compiles the text of the files into the function that HEADER declares.
function(embed_files target header)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  cmake_path(GET header STEM name)
  add_custom_command(
    OUTPUT generated/${name}.cpp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${files}" -DHEADER=${header}
            -DOUTPUT=generated/${name}.cpp -P ${CMAKE_CURRENT_LIST_DIR}/embed_files.cmake
    DEPENDS ${files} ${CMAKE_CURRENT_LIST_DIR}/embed_files.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated/${name}.cpp)
endfunction()
embed_files(gt_compiler compiler/embedded_files.h runtime/* compiler/templates/*)
embed_files(gt_report report/page_files.h report/page/*)

set_source_files_properties(cli/program.cpp compiler/library_object.cpp
                            PROPERTIES COMPILE_DEFINITIONS GRAPH_TUNE_VERSION="${PROJECT_VERSION}")
# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(cli/parser.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
