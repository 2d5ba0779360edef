cmake_minimum_required(VERSION 3.22)
project(convert-and-verify LANGUAGES CXX)

find_package(checkpoint 0.1 REQUIRED)

add_executable(convert-and-verify main.cpp)
target_compile_options(convert-and-verify PRIVATE -Wall -Wextra)
target_link_libraries(convert-and-verify PRIVATE checkpoint::checkpoint)
