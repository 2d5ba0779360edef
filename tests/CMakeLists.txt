find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/fuzz/fuzzer")
add_executable(checkpoint-tests ${sources})
target_include_directories(checkpoint-tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(checkpoint-tests PRIVATE
  checkpoint_fixtures checkpoint_cli Catch2::Catch2 OpenSSL::Crypto Threads::Threads)
# Optimizing the tests themselves would double the build and gain little.
target_compile_options(checkpoint-tests PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O0>)
set_source_files_properties(support/tool.cpp PROPERTIES
  COMPILE_DEFINITIONS "TOOLS_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"")

file(GLOB tools RELATIVE "${PROJECT_SOURCE_DIR}/tools" "${PROJECT_SOURCE_DIR}/tools/ft-*")
add_dependencies(checkpoint-tests ${tools})

# One CTest test for each file name, so that they run side by side.
list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
list(TRANSFORM sources REPLACE "^.*/([^/]+)\\.cpp$" "\\1")
list(REMOVE_DUPLICATES sources)
foreach(name IN LISTS sources)
  add_test(NAME ${name} COMMAND checkpoint-tests --filenames-as-tags "[#${name}]")
endforeach()
