include(cmake/dependencies.cmake)

add_subdirectory(proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
file(GLOB_RECURSE loops CONFIGURE_DEPENDS src/cpu/*.cc)
set_source_files_properties(${loops} PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;$<$<CONFIG:Release>:-O3>")
set_source_files_properties(src/ops/nn/local_response.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

# The library's code, which the native tests link directly to reach what it does not export.
add_library(capstan_objects OBJECT ${sources})
set_target_properties(capstan_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(capstan_objects PUBLIC include src)
# Arrays of C handles are read in place as arrays of Tensor.
target_compile_options(capstan_objects PUBLIC -fno-strict-aliasing PRIVATE -fno-math-errno)
target_compile_definitions(capstan_objects PRIVATE CAPSTAN_VERSION="${PROJECT_VERSION}")
target_link_libraries(capstan_objects
  PUBLIC fmt::fmt capstan_proto
  PRIVATE capstan_warnings capstan_dependencies)

add_library(capstan SHARED)
add_library(Capstan::capstan ALIAS capstan)
target_link_libraries(capstan PRIVATE capstan_objects)
target_include_directories(capstan INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# nodelete: threads keep caches whose destructors live here, so unloading would crash the host.
# Bsymbolic: our own calls of TF_* functions must not reach a libtensorflow that the host has loaded.
target_link_options(capstan PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete
  LINKER:-Bsymbolic $<$<NOT:$<BOOL:${CAPSTAN_SANITIZE}>>:LINKER:-z,defs>)
set_target_properties(capstan PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(CAPSTAN_MPI STREQUAL "AUTO")
  find_package(MPI COMPONENTS C)
elseif(CAPSTAN_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
endif()
if(MPI_C_FOUND)
  add_subdirectory(mpi)
else()
  message(STATUS "Building without MPI: programs run as one rank, and no test starts two")
endif()
