include(cmake/dependencies.cmake)

add_subdirectory(proto)

capstan_find_sources(sources src)
file(GLOB_RECURSE loops CONFIGURE_DEPENDS src/cpu/*.cc)
set_source_files_properties(${loops} PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;$<$<CONFIG:Release>:-O3>")
set_source_files_properties(src/ops/nn/local_response.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

# The library's code, which the native tests link directly to reach what it does not export.
add_library(capstan_objects OBJECT ${sources})
# A file with options of its own, as the loops have, stays alone.
capstan_compile_together(capstan_objects ${sources})
set_target_properties(capstan_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(capstan_objects PUBLIC include src)
# Arrays of C handles are read in place as arrays of Tensor.
target_compile_options(capstan_objects PUBLIC -fno-strict-aliasing PRIVATE -fno-math-errno)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Plain arithmetic then rounds alike on every machine. The vector loops fuse where they say so.
  target_compile_options(capstan_objects PUBLIC -ffp-contract=off)
endif()
if(CAPSTAN_DEPENDENCIES)
  # A precompiled header must have been made with the options of each file that uses it.
  target_compile_options(capstan_objects PRIVATE -fopenmp-simd)
  target_precompile_headers(capstan_objects PRIVATE targets/standard_headers.h <fmt/core.h>
    <google/protobuf/generated_message_util.h> <google/protobuf/map_field_lite.h>)
  # Zig turns -O3 into -O2.
  set_property(SOURCE ${loops} APPEND PROPERTY COMPILE_OPTIONS -Xclang -O3)
  # The host's threads may still be calling while the process exits.
  target_compile_options(capstan_objects PRIVATE -fc++-static-destructors=thread-local)
  target_link_options(capstan_objects INTERFACE
    $<IF:$<PLATFORM_ID:Darwin>,LINKER:-dead_strip,LINKER:--gc-sections>)
endif()
target_compile_definitions(capstan_objects PRIVATE CAPSTAN_VERSION="${PROJECT_VERSION}")
target_link_libraries(capstan_objects
  PUBLIC fmt::fmt capstan_proto
  PRIVATE capstan_warnings capstan_dependencies)

add_library(capstan SHARED)
add_library(Capstan::capstan ALIAS capstan)
target_link_libraries(capstan PRIVATE capstan_objects)
target_include_directories(capstan INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
if(WIN32)
  target_compile_definitions(capstan_objects PRIVATE CAPSTAN_BUILDING_DLL)
elseif(APPLE)
  set_target_properties(capstan PROPERTIES INSTALL_NAME_DIR @rpath BUILD_WITH_INSTALL_NAME_DIR ON)
  if(CAPSTAN_DEPENDENCIES)
    target_sources(capstan PRIVATE targets/private_new.cc)
    target_compile_options(capstan PRIVATE
      -fvisibility=hidden -fvisibility-global-new-delete=force-hidden)
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # nodelete: threads keep caches whose destructors live here, so unloading would crash the host.
  # Bsymbolic: our own calls of TF_* functions must not reach a libtensorflow that the host has loaded.
  target_link_options(capstan PRIVATE
    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete
    LINKER:-Bsymbolic $<$<NOT:$<BOOL:${CAPSTAN_SANITIZE}>>:LINKER:-z,defs>)
  set_target_properties(capstan PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
