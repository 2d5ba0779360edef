# Both back ends become part of the `checkpoint` library.
set(CHECKPOINT_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO where nvcc works")

file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
target_sources(checkpoint PRIVATE matrix.cpp cuda/gpu_backend.cpp ${cpu_sources})
target_include_directories(checkpoint PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(checkpoint_internal INTERFACE "${PROJECT_SOURCE_DIR}")

# These let loops be vectorized and fused. NaN and infinity keep their meaning.
set(vector_flags -fno-math-errno -fno-trapping-math -ffp-contract=fast "$<$<CONFIG:Release>:-O3>")
set_source_files_properties(cpu/portable.cpp cpu/avx2.cpp cpu/avx512.cpp
  TARGET_DIRECTORY checkpoint PROPERTIES COMPILE_OPTIONS "${vector_flags}")

if(CHECKPOINT_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12 QUIET)
elseif(CHECKPOINT_CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()
set(cuda_flags -std=c++20 -O2 -Xcompiler=-fPIC "-I${PROJECT_SOURCE_DIR}")
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND cuda_flags "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
endif()

# Each toolkit accepts only some host compilers, and distributions often have a newer one.
set(nvcc_result "no nvcc")
if(CHECKPOINT_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(probe "${CMAKE_CURRENT_BINARY_DIR}/probe.cu")
  file(WRITE "${probe}" "#include <cmath>\n#include <span>\n__global__ void probe() {}\n")
  execute_process(COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" ${cuda_flags} -c "${probe}" -o "${probe}.o"
    RESULT_VARIABLE nvcc_result OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
  if(NOT nvcc_result EQUAL 0)
    set(level FATAL_ERROR)
    if(CHECKPOINT_CUDA STREQUAL "AUTO")
      set(level WARNING)
    endif()
    message(${level} "The CUDA back end cannot be built, since nvcc fails on a trivial file. Name a "
      "compiler that it accepts with -DCMAKE_CUDA_HOST_COMPILER, or pass -DCHECKPOINT_CUDA=OFF.\n"
      "${complaint}")
  endif()
endif()
if(NOT nvcc_result EQUAL 0)
  message(STATUS "CUDA back end: off")
  target_sources(checkpoint PRIVATE cuda/no_cuda.cpp)
  return()
endif()

# Code for one architecture also runs on later ones of the same major version, and for any other
# the driver compiles PTX. That must be no newer than the card, so we embed the oldest one's.
execute_process(COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" --list-gpu-code OUTPUT_VARIABLE known)
set(architectures "")
foreach(number 75 80 86 89 90 100 120)
  if(known MATCHES "sm_${number}\n")
    list(APPEND architectures sm_${number})
    list(APPEND cuda_flags -gencode=arch=compute_${number},code=sm_${number})
  endif()
endforeach()
list(GET architectures 0 oldest)
string(REPLACE sm_ compute_ oldest ${oldest})
list(APPEND cuda_flags -gencode=arch=${oldest},code=${oldest})
if(CHECKPOINT_WERROR)
  list(APPEND cuda_flags --Werror=all-warnings)
endif()
message(STATUS "CUDA back end: nvcc ${CUDAToolkit_VERSION} for ${architectures}")

# A command and not enable_language(CUDA), which every project that links ours would need too.
set(object "${CMAKE_CURRENT_BINARY_DIR}/cuda_gpu.o")
file(GLOB cuda_headers CONFIGURE_DEPENDS *.h cuda/*.h cuda/*.cuh)
add_custom_command(OUTPUT "${object}"
  COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} "${CUDAToolkit_NVCC_EXECUTABLE}" ${cuda_flags}
          -c "${CMAKE_CURRENT_SOURCE_DIR}/cuda/cuda_gpu.cu" -o "${object}"
  DEPENDS cuda/cuda_gpu.cu ${cuda_headers}
  COMMENT "Building CUDA object cuda_gpu.o" VERBATIM)
add_custom_target(checkpoint_cuda DEPENDS "${object}")
add_dependencies(checkpoint checkpoint_cuda)
target_sources(checkpoint PRIVATE "${object}")
set_source_files_properties("${object}" TARGET_DIRECTORY checkpoint PROPERTIES GENERATED ON)

# The static runtime opens the driver only when asked to, so one program runs with or without it.
get_target_property(cudart CUDA::cudart_static IMPORTED_LOCATION)
# It is installed beside our library, since the machine that links that may have no toolkit.
file(REAL_PATH "${cudart}" cudart)
set(own_folder "${CMAKE_INSTALL_LIBDIR}/checkpoint")
install(FILES "${cudart}" DESTINATION "${own_folder}" RENAME libcudart_static.a COMPONENT library)
target_link_libraries(checkpoint PRIVATE "$<BUILD_INTERFACE:${cudart}>"
  "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${own_folder}/libcudart_static.a>" ${CMAKE_DL_LIBS} rt)
