# With CMAKE_UNITY_BUILD, as the presets have it, all files under one second-level folder (lib/ops,
# tests/model) are compiled as one, which spares parsing and instantiating the same headers for
# each. So two files under such a folder cannot give one private name two meanings.
#
#   unite_by_folder(TARGET [SMALL_FOLDER...])    the small folders make one unit together
function(unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(REGEX MATCH "^[^/]+(/[^/]+)?" folder "${folder}")
    if(folder IN_LIST ARGN)
      set(folder small_folders)
    endif()
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
