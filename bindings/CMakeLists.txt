find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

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
