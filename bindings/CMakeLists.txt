find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
find_package(SWIG 4.1 REQUIRED)

set(CAPSTAN_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/capi/include)
file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS RELATIVE ${CAPSTAN_INCLUDE_DIR}
  ${CAPSTAN_INCLUDE_DIR}/capstan/*.h ${CAPSTAN_INCLUDE_DIR}/tensorflow/c/*.h)
list(FILTER public_headers EXCLUDE REGEX "_macros\\.h$")
set(header_list "")
foreach(header ${public_headers})
  string(APPEND header_list "%{\n#include \"${header}\"\n%}\n%include \"${header}\"\n")
endforeach()
file(CONFIGURE OUTPUT public_headers.i CONTENT "${header_list}")
list(TRANSFORM public_headers PREPEND ${CAPSTAN_INCLUDE_DIR}/)

# Adds `target`, the shared library of SWIG's C stubs for `language`. It finds libcapstan beside
# itself. Further arguments go to SWIG, and must make it write its other files under `output_dir`.
function(capstan_add_swig_library target language output_dir)
  set(stubs ${CMAKE_CURRENT_BINARY_DIR}/${target}.c)
  set(swig_dir ${PROJECT_SOURCE_DIR}/swig)
  set(list_dir ${PROJECT_BINARY_DIR}/bindings)
  add_custom_command(OUTPUT ${stubs}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${output_dir}
    COMMAND ${SWIG_EXECUTABLE} -${language} $<$<BOOL:${CAPSTAN_WERROR}>:-Werror>
      -I${swig_dir} -I${list_dir} -I${CAPSTAN_INCLUDE_DIR} -outdir ${output_dir} -o ${stubs}
      ${ARGN} ${swig_dir}/capstan.i
    DEPENDS ${swig_dir}/capstan.i ${swig_dir}/${language}.i ${list_dir}/public_headers.i
      ${public_headers}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} SHARED ${stubs})
  target_link_libraries(${target} PRIVATE capstan)
  # The stubs are hundreds of one-line forwarders, which gain nothing from more.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1 -foptimize-sibling-calls>)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)
endfunction()

# Adds `target`, which runs one back end of the generator. TARGET.stamp then lists what it wrote.
function(capstan_add_generated_ops target back_end output_dir)
  set(bindings_dir ${PROJECT_SOURCE_DIR}/bindings)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.stamp)
  file(GLOB generator CONFIGURE_DEPENDS ${bindings_dir}/generator/*.py)
  add_custom_command(OUTPUT ${stamp}
    COMMAND Python3::Interpreter -B -m generator ${back_end} ${CAPSTAN_TABLES} ${output_dir}
      --list ${stamp}
    DEPENDS ${CAPSTAN_TABLES} ${generator}
    WORKING_DIRECTORY ${bindings_dir} VERBATIM)
  add_custom_target(${target} DEPENDS ${stamp})
  add_dependencies(${target} capstan_tables)
endfunction()

if(CAPSTAN_CSHARP)
  add_subdirectory(csharp)
endif()
if(CAPSTAN_JAVA)
  add_subdirectory(java)
endif()

if(CAPSTAN_CSHARP AND CAPSTAN_JAVA)
  add_custom_target(packages
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${PROJECT_BINARY_DIR}/packages
    COMMAND Python3::Interpreter -B -m packager ${PROJECT_VERSION} ${PROJECT_BINARY_DIR}
      ${PROJECT_BINARY_DIR}/packages
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
  add_dependencies(packages csharp capstan_java)
endif()
