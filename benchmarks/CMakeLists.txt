# The benchmarks in C++.

add_executable(solvers_benchmark solvers.cpp)
target_link_libraries(solvers_benchmark PRIVATE gt_graph_tuner)

# Each of these two says at its top how to run it.
add_executable(strategies_benchmark strategies.cpp)
target_link_libraries(strategies_benchmark PRIVATE gt_kernel_tuner)
add_dependencies(strategies_benchmark graph_tune_worker)

add_executable(records_benchmark records.cpp)
target_link_libraries(records_benchmark PRIVATE gt_driver)
