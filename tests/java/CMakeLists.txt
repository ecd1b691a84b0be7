# The distribution's jars name the others that they need in their manifests.
set(junit "")
foreach(name junit-jupiter-api junit-jupiter-engine junit-platform-console apiguardian-api)
  find_file(JAR_${name} ${name}.jar PATHS /usr/share/java PATH_SUFFIXES junit5 share/java REQUIRED)
  list(APPEND junit ${JAR_${name}})
endforeach()
set(doc_examples ${CMAKE_CURRENT_BINARY_DIR}/DocExamplesTest.java)
capstan_extract_examples(java ${doc_examples})
capstan_add_java_program(capstan_java_tests capstan-tests.jar ${junit} SOURCES ${doc_examples})

set(jars ${PROJECT_BINARY_DIR}/java)
cmake_path(CONVERT "${jars}/capstan.jar;${jars}/capstan-samples.jar;${jars}/capstan-tests.jar;${junit}"
  TO_NATIVE_PATH_LIST class_path)
add_test(NAME java
  COMMAND ${Java_JAVA_EXECUTABLE} -Xcheck:jni -ea -cp "${class_path}"
    -Dcapstan.library.path=$<TARGET_FILE_DIR:capstan>
    -Dcapstan.models=${PROJECT_SOURCE_DIR}/tests/models
    org.junit.platform.console.ConsoleLauncher --disable-banner --disable-ansi-colors
    --fail-if-no-tests --select-package capstan.tests)
# Before version 18, Java cannot name a file outside ASCII unless the locale allows it.
set_tests_properties(java PROPERTIES ENVIRONMENT LC_ALL=C.UTF-8
  FAIL_REGULAR_EXPRESSION "in native method;WARNING: JNI;Warning: Calling other JNI")
