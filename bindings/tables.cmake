# The target capstan_tables writes the file CAPSTAN_TABLES, from which the generator works.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(CAPSTAN_TABLES ${PROJECT_BINARY_DIR}/tables.json)
add_custom_command(OUTPUT ${CAPSTAN_TABLES}
  COMMAND Python3::Interpreter -B -m generator.dump $<TARGET_FILE:capstan> ${CAPSTAN_TABLES}
  DEPENDS capstan ${CMAKE_CURRENT_LIST_DIR}/generator/dump.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} VERBATIM)
add_custom_target(capstan_tables ALL DEPENDS ${CAPSTAN_TABLES})
