# find_package(checkpoint). The library is static, so a program links its dependencies too.
include("${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/checkpoint-targets.cmake")
