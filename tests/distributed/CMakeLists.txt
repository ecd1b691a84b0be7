add_test(NAME distributed.jobs
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py
    $<TARGET_FILE:distributed_test>)

set(two_ranks ${PROJECT_SOURCE_DIR}/samples/local-ranks 2)
add_test(NAME distributed.fit COMMAND ${two_ranks} $<TARGET_FILE:fit_test> "[ranks]")
set(hosts Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/hosts.py)
if(CAPSTAN_CSHARP)
  set(csharp ${DOTNET_EXECUTABLE} ${PROJECT_BINARY_DIR}/csharp/bin/Tests/release/Tests.dll)
  add_test(NAME distributed.csharp COMMAND ${two_ranks} ${csharp} --two-ranks)
  add_test(NAME distributed.csharp.launchers COMMAND ${hosts} ${csharp} --launched)
endif()
if(CAPSTAN_JAVA)
  set(jars ${PROJECT_BINARY_DIR}/java)
  set(java ${Java_JAVA_EXECUTABLE}
    -XX:TieredStopAtLevel=1 -Dcapstan.library.path=$<TARGET_FILE_DIR:capstan>
    -cp ${jars}/capstan.jar:${jars}/capstan-tests.jar:${JAR_junit-jupiter-api})
  add_test(NAME distributed.java COMMAND ${two_ranks} ${java} capstan.tests.DistributedTest)
  add_test(NAME distributed.java.launchers COMMAND ${hosts} ${java} capstan.tests.LaunchTest)
endif()

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES PROCESSORS 2 TIMEOUT 300)
