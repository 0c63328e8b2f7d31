# ONNX's message classes, generated from the schema in its Python package, at the version that
# scripts/requirements.txt pins.
set(GRAPH_TUNE_ONNX_DIR "" CACHE PATH "The folder of ONNX's Python package; by default it is found or downloaded")
file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/requirements.txt onnx_pin REGEX "^onnx==")
# Every machine takes this one wheel, since only its text files are used.
set(onnx_wheel --platform manylinux_2_28_x86_64 --python-version 3.11)
set(onnx_wheel_hash 38fcfadcb9ad00b88f881d5cf97579d85c9ebd2e9445a4e71702f9c5cdda441a)

# Sets `folder` to the package that Python has installed at that version, or else to a download.
function(find_onnx_package folder)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from importlib.metadata import distribution; d = distribution('onnx'); print(f'onnx=={d.version};{d.locate_file(d.name)}', end='')"
    OUTPUT_VARIABLE installed ERROR_QUIET)
  list(POP_FRONT installed version)
  if(version STREQUAL onnx_pin)
    set(${folder} ${installed} PARENT_SCOPE)
    return()
  endif()

  set(download ${PROJECT_BINARY_DIR}/downloads/${onnx_wheel_hash})
  if(NOT EXISTS ${download}/onnx)
    file(WRITE ${download}/requirements.txt "${onnx_pin} --hash=sha256:${onnx_wheel_hash}\n")
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all:
              ${onnx_wheel} --require-hashes --requirement ${download}/requirements.txt --dest ${download}
      RESULT_VARIABLE failed ERROR_VARIABLE cause)
    if(failed)
      message(FATAL_ERROR "Building graph_tune needs ${onnx_pin} from PyPI, and pip could not download it. On Debian 12, "
                          "pip is in python3-pip. Or set GRAPH_TUNE_ONNX_DIR to the folder onnx of that package.\n${cause}")
    endif()
    file(GLOB wheel ${download}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${download})
  endif()
  set(${folder} ${download}/onnx PARENT_SCOPE)
endfunction()

set(onnx_package ${GRAPH_TUNE_ONNX_DIR})
if(NOT onnx_package)
  find_onnx_package(onnx_package)
endif()

# copy_from_onnx(FILE...) copies files of the package into the build, so that no compiler flag names its folder.
set(onnx_root ${PROJECT_BINARY_DIR}/onnx_schema)
function(copy_from_onnx)
  foreach(name ${ARGN})
    cmake_path(GET name PARENT_PATH parent)
    file(MAKE_DIRECTORY ${onnx_root}/onnx/${parent})
    file(COPY_FILE ${onnx_package}/${name} ${onnx_root}/onnx/${name} ONLY_IF_DIFFERENT)
  endforeach()
endfunction()

# add_onnx_classes(TARGET STEM RUNTIME) makes a static library of the classes of onnx/STEM.proto.
function(add_onnx_classes target stem runtime)
  set(path ${onnx_root}/onnx/${stem})
  add_custom_command(OUTPUT ${path}.pb.cc ${path}.pb.h DEPENDS ${path}.proto VERBATIM
                     COMMAND protobuf::protoc --proto_path=${onnx_root} --cpp_out=${onnx_root} ${path}.proto)
  add_library(${target} STATIC ${path}.pb.cc)
  target_include_directories(${target} SYSTEM PUBLIC ${onnx_root})
  target_link_libraries(${target} PUBLIC protobuf::${runtime})
endfunction()

# The schema asks for the lite runtime. The full one would abort a process that loads two of our libraries, since
# each would register the schema.
copy_from_onnx(onnx-ml.proto onnx_pb.h)
add_onnx_classes(onnx_schema onnx-ml libprotobuf-lite)
target_compile_definitions(onnx_schema PUBLIC ONNX_ML ONNX_NAMESPACE=onnx)
