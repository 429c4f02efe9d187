include(${CMAKE_CURRENT_LIST_DIR}/batches.cmake)

function(_gradwire_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${target} PRIVATE ${GRADWIRE_WARNINGS})
  gradwire_batch(${target})
endfunction()

# gradwire_library(NAME SOURCES ... [DEPS ...] [PRIVATE_DEPS ...] [PRECOMPILED TARGET|OWN]). One with
# code generation flags of its own needs precompiled headers of its own.
function(gradwire_library name)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "SOURCES;DEPS;PRIVATE_DEPS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
  _gradwire_configure(${name})
  if(ARG_PRECOMPILED STREQUAL "OWN")
    target_precompile_headers(${name} PRIVATE ${GRADWIRE_COMMON_HEADERS})
  elseif(ARG_PRECOMPILED)
    target_precompile_headers(${name} REUSE_FROM ${ARG_PRECOMPILED})
  else()
    target_precompile_headers(${name} REUSE_FROM gradwire_common_headers)
  endif()
endfunction()

# gradwire_executable(NAME SOURCES ... [DEPS ...] [PRECOMPILED TARGET]), left in bin/.
function(gradwire_executable name)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "SOURCES;DEPS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_DEPS})
  _gradwire_configure(${name})
  if(ARG_PRECOMPILED)
    target_precompile_headers(${name} REUSE_FROM ${ARG_PRECOMPILED})
  endif()
endfunction()

# gradwire_test(NAME SOURCES ... [DEPS ...] [LABELS ...]), left in tests/bin/. Tests run from the
# project's root, where they find tests/data. The label `gpu` marks one that also suits a real card.
function(gradwire_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS;LABELS" ${ARGN})
  gradwire_executable(${name} SOURCES ${ARG_SOURCES} DEPS ${ARG_DEPS} GTest::gmock_main
                      PRECOMPILED gradwire_test_headers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE ${GRADWIRE_TEST_OPTIONS})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${ARG_LABELS}" TIMEOUT 900)
endfunction()
