if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Most code runs once and is large; the few hot files ask for more themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Aggregates leave their later members to their defaults on purpose.
set(cxx_flags -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms inside std::string (GCC bug 105329).
  list(APPEND cxx_flags -Wno-restrict)
endif()
if(CHECKPOINT_WERROR)
  list(APPEND cxx_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")

# With relative paths, builds in different folders share what they compile with the same flags.
find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${CCACHE}")
endif()

if(CHECKPOINT_SANITIZE)
  add_link_options(-fsanitize=${CHECKPOINT_SANITIZE})
endif()
# Instruments a target, if CHECKPOINT_SANITIZE is set. The tests and fixtures are left as they are,
# so that ccache has them from the release build.
function(sanitize target)
  if(CHECKPOINT_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${CHECKPOINT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
      -D_GLIBCXX_ASSERTIONS ${CHECKPOINT_SANITIZE_FLAGS})
  endif()
endfunction()
