# add_precompiled(NAME header...) makes a target whose precompiled header others can reuse. It has the standard
# headers that nearly every file includes, which take two fifths of a build when each file parses them.
function(add_precompiled name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE <algorithm> <array> <chrono> <cmath> <filesystem> <fstream> <functional>
                            <map> <memory> <numeric> <optional> <random> <set> <span> <sstream> <string>
                            <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
endfunction()

# ccache can reuse GCC's precompiled headers from another checkout, but not Clang's.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fpch-preprocess>)
else()
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()
# GCC 12 crashes on a header that was precompiled at another optimisation level.
add_precompiled(gt_precompiled)
add_precompiled(gt_precompiled_hot)
target_compile_options(gt_precompiled_hot PRIVATE $<$<CONFIG:Release>:-O2>)

# add_folder(NAME [HOT] [USES folder...] [LIBRARIES library...]) makes the static library gt_NAME from every
# source file below NAME/ but main.cpp. HOT folders hold loops that a user waits for, and are optimised fully.
function(add_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOT" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(gt_${name} STATIC ${sources})
  list(TRANSFORM arg_USES PREPEND gt_)
  target_include_directories(gt_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(gt_${name} PUBLIC ${arg_USES} fmt::fmt PRIVATE ${arg_LIBRARIES})
  if(arg_HOT)
    target_compile_options(gt_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
    target_precompile_headers(gt_${name} REUSE_FROM gt_precompiled_hot)
  else()
    target_precompile_headers(gt_${name} REUSE_FROM gt_precompiled)
  endif()
endfunction()
