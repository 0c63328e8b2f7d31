# What `cmake --install` delivers: the command, and libgraph_tune.so for find_package(graph_tune).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Shared, so that a user's project links to none of the libraries behind it.
add_library(graph_tune_library SHARED)
add_library(graph_tune::graph_tune ALIAS graph_tune_library)
foreach(folder runtime support graph frontends plan codegen graph_tuner compiler kernel_tuner driver report)
  target_sources(graph_tune_library PRIVATE $<TARGET_OBJECTS:gt_${folder}>)
endforeach()
target_link_libraries(graph_tune_library PRIVATE gt_report)
target_link_options(graph_tune_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_include_directories(graph_tune_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(graph_tune_library INTERFACE cxx_std_20)
set_target_properties(graph_tune_library PROPERTIES OUTPUT_NAME graph_tune EXPORT_NAME graph_tune
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_dependencies(graph_tune_library graph_tune_worker)

# LLVM's library need not be on the system's search path.
set_target_properties(graph_tune graph_tune_worker graph_tune_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME graph_tune)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/graph_tune)
install(TARGETS graph_tune)
install(TARGETS graph_tune_worker DESTINATION libexec/graph_tune)
install(TARGETS graph_tune_library EXPORT graph_tune INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/graph_tune TYPE INCLUDE)
install(EXPORT graph_tune NAMESPACE graph_tune:: FILE graph_tune-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(graph_tune-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/graph_tune-config-version.cmake DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)
