add_subdirectory(java)

set(jars ${PROJECT_BINARY_DIR}/java)
cmake_path(CONVERT "${jars}/capstan.jar;${jars}/capstan-parity.jar" TO_NATIVE_PATH_LIST class_path)
add_test(NAME parity COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run_both.py
  ${DOTNET_EXECUTABLE} ${PROJECT_BINARY_DIR}/csharp/bin/Parity/release/Parity.dll
  -- ${Java_JAVA_EXECUTABLE} -XX:TieredStopAtLevel=1 -cp "${class_path}"
    -Dcapstan.library.path=$<TARGET_FILE_DIR:capstan> Programs)
