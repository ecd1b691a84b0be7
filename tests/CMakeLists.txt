find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

include(docs/extract.cmake)

add_subdirectory(native)
add_subdirectory(packages)
add_subdirectory(api)
add_subdirectory(fuzz)
add_subdirectory(benchmarks/native)
if(CAPSTAN_JAVA)
  add_subdirectory(java)
  add_subdirectory(benchmarks/java)
endif()
find_program(MPIRUN mpirun)
if(MPIRUN)
  add_subdirectory(distributed)
else()
  message(WARNING "There is no mpirun, so no test starts two ranks")
endif()

foreach(corpus conformance models)
  add_test(NAME corpus.${corpus}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${corpus}/run $<TARGET_FILE:capstan>)
endforeach()
foreach(mode traced graph)
  add_test(NAME corpus.conformance.${mode}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/conformance/run $<TARGET_FILE:capstan>
      --mode ${mode})
endforeach()

# The compiler must change no answer, so these meet TensorFlow's with it off and with it on.
add_test(NAME corpus.models.compiled
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/models/run $<TARGET_FILE:capstan>)
add_test(NAME corpus.conformance.traced.compiled
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/conformance/run $<TARGET_FILE:capstan>
    --mode traced)
foreach(test corpus.recipes corpus.recipes.compiled)
  add_test(NAME ${test}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/models/run $<TARGET_FILE:capstan>
      --dir ${CMAKE_CURRENT_SOURCE_DIR}/recipes)
endforeach()
foreach(test corpus.models corpus.recipes corpus.conformance.traced)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT CAPSTAN_OPTIMIZE=never)
  set_property(TEST ${test}.compiled APPEND PROPERTY ENVIRONMENT CAPSTAN_OPTIMIZE=always)
endforeach()

add_test(NAME lint.floors_can_fail
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/floors/floors_test.py)

# docs/ops.md and docs/layers.md are committed, so that they can be read without a build.
set(write_references
  ${Python3_EXECUTABLE} -B -m generator docs ${CAPSTAN_TABLES} ${PROJECT_SOURCE_DIR}/docs)
add_custom_target(update_references COMMAND ${write_references}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/bindings VERBATIM)
add_dependencies(update_references capstan_tables)
add_test(NAME docs.references_are_current COMMAND ${write_references} --check
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/bindings)

if(CAPSTAN_CSHARP)
  add_subdirectory(csharp)
endif()
if(CAPSTAN_CSHARP AND CAPSTAN_JAVA)
  add_subdirectory(parity)
endif()

add_subdirectory(samples)
add_subdirectory(${PROJECT_SOURCE_DIR}/samples/c ${PROJECT_BINARY_DIR}/samples/c)
target_link_libraries(tape_sample PRIVATE capstan_warnings)
target_link_libraries(train_sample PRIVATE capstan_warnings)
add_test(NAME samples.c_tape COMMAND tape_sample)
set_tests_properties(samples.c_tape PROPERTIES
  PASS_REGULAR_EXPRESSION "^y = 18, dy/dx = 9, dy/dw = 12\n0 tensors left\n$")
