# The `fuzz` preset also compiles the library with -fsanitize=fuzzer-no-link.
option(CHECKPOINT_FUZZ "Build checkpoint-fuzzer, which needs clang" OFF)
if(NOT CHECKPOINT_FUZZ)
  return()
endif()

set(support folders memory_disk memory_file_system reports tiny_model)
list(TRANSFORM support REPLACE ".+" "../support/\\0.cpp")
add_executable(checkpoint-fuzzer fuzzer.cpp seeds.cpp targets.cpp ${support})
target_include_directories(checkpoint-fuzzer PRIVATE ..)
target_link_libraries(checkpoint-fuzzer PRIVATE checkpoint_fixtures checkpoint_cli PkgConfig::zstd)
sanitize(checkpoint-fuzzer)
target_link_options(checkpoint-fuzzer PRIVATE -fsanitize=fuzzer)
