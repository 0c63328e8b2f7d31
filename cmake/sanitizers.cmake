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

# For one of GRAPH_TUNE_SANITIZED_FOLDERS. The other folders keep the flags of the ordinary build, so ccache has
# their objects. Two checks that cost much of the compiler's time are left out: ASan sees what they would.
function(sanitize_quickly target)
  target_compile_options(${target} PRIVATE ${sanitizer_flags} -O0 -fno-sanitize=vptr,null)
endfunction()

if("graph" IN_LIST GRAPH_TUNE_SANITIZED_FOLDERS)
  # These are Eigen's loops, which would take minutes to compile and to run.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/graph/reference/products.cpp PROPERTIES
                              COMPILE_OPTIONS "-O1;-fno-sanitize=all" SKIP_PRECOMPILE_HEADERS ON)
endif()
