# `cpack` writes a .deb and a self-contained tarball of the tools into build/packages.
set(CHECKPOINT_MAINTAINER "local build" CACHE STRING "The .deb's Maintainer field")

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME freetoken-checkpoint)
set(CPACK_PACKAGE_FILE_NAME
    "${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_DESCRIPTION "The tools ft-checkpoint, ft-verify, ft-pack-ple and ft-inspect.")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/PackageContents.cmake")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "${CHECKPOINT_MAINTAINER}")
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

include(CPack)
