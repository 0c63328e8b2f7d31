cmake_minimum_required(VERSION 3.16)
project(from_cpp LANGUAGES CXX)

find_package(graph_tune 0.1 REQUIRED)

add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_cpp PRIVATE graph_tune::graph_tune)
