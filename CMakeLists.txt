cmake_minimum_required(VERSION 3.22)
project(checkpoint VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Convert, verify, repair and inspect FreeToken checkpoints")

option(CHECKPOINT_TESTS "Build the tests and the fixture generator" ON)
option(CHECKPOINT_WERROR "Treat compiler warnings as errors" OFF)
set(CHECKPOINT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(CHECKPOINT_SANITIZE_FLAGS "" CACHE STRING "Further flags for the instrumented code, as a list")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Unity.cmake)

enable_testing()
add_subdirectory(lib)
add_subdirectory(kernels)
add_subdirectory(tools)
if(CHECKPOINT_TESTS)
  add_subdirectory(fixtures)
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
include(cmake/Packages.cmake)
