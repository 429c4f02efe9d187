# Most of a small source's time goes to templates that its neighbours instantiate too, so a target's
# sources in one folder are compiled as one. CMake leaves out a source with flags of its own, or with
# SKIP_UNITY_BUILD_INCLUSION, and UNITY_GROUP moves one to another batch.
option(GRADWIRE_BATCHES "Compile a target's sources in one folder as one unit" ON)

# For clang-tidy: a batch and a source on each line.
file(WRITE ${PROJECT_BINARY_DIR}/batches.txt "")

function(gradwire_batch target)
  if(GRADWIRE_BATCHES)
    # At the end of the folder's CMakeLists.txt, when the target has all its sources and flags.
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _gradwire_batch ${target})")
  endif()
endfunction()

function(_gradwire_batch target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()

  foreach(source IN LISTS sources)
    get_source_file_property(path ${source} LOCATION)
    get_source_file_property(group ${source} UNITY_GROUP)
    get_source_file_property(is_skipped ${source} SKIP_UNITY_BUILD_INCLUSION)
    if(NOT group)
      cmake_path(GET path PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
    if(NOT is_skipped)
      file(APPEND ${PROJECT_BINARY_DIR}/batches.txt "${target}/${group}\t${path}\n")
    endif()
  endforeach()

  # Editors and clang-tidy need a command for each source. This twin, which is not built by default,
  # puts those in compile_commands.json in place of the batches'.
  add_library(${target}_apart OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES
                   PRECOMPILE_HEADERS PRECOMPILE_HEADERS_REUSE_FROM)
    get_target_property(value ${target} ${property})
    if(value)
      set_property(TARGET ${target}_apart PROPERTY ${property} "${value}")
    endif()
  endforeach()
  # No property tells which folders are SYSTEM. The project's own are given as $<BUILD_INTERFACE>.
  get_target_property(folders ${target} INCLUDE_DIRECTORIES)
  list(FILTER folders INCLUDE REGEX "^/")
  target_include_directories(${target}_apart SYSTEM PRIVATE ${folders})

  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF)
  # GCC takes an included source for a header, where a file-local type would be a mistake. It
  # also merges the identical code of two kinds of absl::InlinedVector, and then mistakes their sizes.
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-fno-ipa-icf>")
endfunction()
