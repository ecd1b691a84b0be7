add_test(NAME api.misuse
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/misuse.py $<TARGET_FILE:capstan>)

add_test(NAME api.archives
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/archives.py $<TARGET_FILE:capstan>)

# The C# and Java examples in released/ run with the docs' own, among each language's tests.
add_test(NAME api.released_c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/released_c.py $<TARGET_FILE:capstan>)
