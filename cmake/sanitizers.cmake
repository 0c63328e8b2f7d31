# AddressSanitizer and UndefinedBehaviorSanitizer: for everything, or as quickly as can be for some folders.
set(sanitizers -fsanitize=address,undefined)
# Clang's check of functions reads a signature in front of each that is called, and generated kernels have none.
set(sanitizer_flags ${sanitizers} -fno-sanitize-recover=all $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>
    -D_GLIBCXX_ASSERTIONS)

if(GRAPH_TUNE_SANITIZE OR GRAPH_TUNE_FUZZ)
  add_compile_options(${sanitizer_flags} -g1)
  add_compile_definitions(GRAPH_TUNE_SANITIZED)
endif()
if(GRAPH_TUNE_SANITIZE OR GRAPH_TUNE_FUZZ OR GRAPH_TUNE_SANITIZED_FOLDERS)
  add_link_options(${sanitizers})
endif()
if(GRAPH_TUNE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Instrumenting a file takes twice as long as compiling it, so this does only those that lie directly in the named
# folders. All others keep the flags of the ordinary build, and come from ccache. Two checks that cost much of the
# compiler's time are left out: ASan sees what they would.
foreach(folder IN LISTS GRAPH_TUNE_SANITIZED_FOLDERS)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${sanitizer_flags};-O0;-fno-sanitize=vptr,null"
                              SKIP_PRECOMPILE_HEADERS ON)
endforeach()
