if(CAPSTAN_DEPENDENCIES)
  add_library(Catch2::Catch2 ALIAS pinned::catch2)
  set(Catch2_VERSION_MAJOR 2)
else()
  find_package(Catch2 REQUIRED)
endif()
find_package(Threads REQUIRED)

# Test code is quick to run and slow to optimise.
add_compile_options(-O0)
if(CAPSTAN_DEPENDENCIES)
  # The programs share one precompiled header, and so their options too.
  set(CMAKE_CXX_COMPILE_OPTIONS_PIE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
endif()

capstan_find_sources(support support)
add_library(capstan_test_support OBJECT ${support})
target_include_directories(capstan_test_support PUBLIC .)
target_compile_definitions(capstan_test_support
  PUBLIC CAPSTAN_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests" CAPSTAN_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(capstan_test_support PUBLIC capstan_objects capstan_warnings Catch2::Catch2)
if(CAPSTAN_NATIVE_TESTS_ONLY)
  target_link_libraries(capstan_test_support PUBLIC capstan_dependencies)
endif()

if(CAPSTAN_DEPENDENCIES)
  target_precompile_headers(capstan_test_support PRIVATE
    ${PROJECT_SOURCE_DIR}/capi/targets/standard_headers.h support/catch.h)
  set_source_files_properties(support/main.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

# Each folder is one program, build/bin/FOLDER_test. What only some systems have is tested in a
# subfolder posix/, linux/ or windows/.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt support)
foreach(folder ${folders})
  capstan_find_sources(sources ${folder})
  add_executable(${folder}_test ${sources})
  capstan_compile_together(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE capstan_test_support capstan_objects Threads::Threads)
  if(CAPSTAN_DEPENDENCIES)
    target_precompile_headers(${folder}_test REUSE_FROM capstan_test_support)
  endif()
  add_test(NAME native.${folder} COMMAND ${folder}_test)
endforeach()
