find_package(Java 17 REQUIRED COMPONENTS Runtime Development)

# Adds `target`, which compiles SOURCES into build/java/JAR. OPTIONS go to javac.
function(capstan_add_jar target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "JAR" "SOURCES;CLASS_PATH;OPTIONS;DEPENDS")
  set(jar ${PROJECT_BINARY_DIR}/java/${arg_JAR})
  set(classes ${CMAKE_CURRENT_BINARY_DIR}/${target}_classes)
  if(arg_CLASS_PATH)
    cmake_path(CONVERT "${arg_CLASS_PATH}" TO_NATIVE_PATH_LIST class_path)
    list(APPEND arg_OPTIONS --class-path ${class_path})
  endif()
  add_custom_command(OUTPUT ${jar}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
    COMMAND ${Java_JAVAC_EXECUTABLE} -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC
      --release 17 -encoding UTF-8 -g -parameters -Xlint:all $<$<BOOL:${CAPSTAN_WERROR}>:-Werror>
      ${arg_OPTIONS} -d ${classes} ${arg_SOURCES}
    COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} -C ${classes} .
    DEPENDS ${arg_SOURCES} ${arg_CLASS_PATH} ${arg_DEPENDS}
    COMMENT "Building ${arg_JAR}" COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${jar})
endfunction()

# The same for a program that uses the library. A scope that its block never mentions is the normal
# case there, so javac's warning about that is off.
function(capstan_add_java_program target jar)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.java)
  capstan_add_jar(${target} JAR ${jar} SOURCES ${sources} OPTIONS -Xlint:-try,-path
    CLASS_PATH ${PROJECT_BINARY_DIR}/java/capstan.jar ${ARGN})
  add_dependencies(${target} capstan_java)
endfunction()

set(generated ${PROJECT_BINARY_DIR}/java/generated)
file(MAKE_DIRECTORY ${generated})

capstan_add_generated_ops(capstan_java_ops java ${generated}/capstan)

# Users import one package, so each subject under src/ is a source root of it, not a subpackage.
# javac finds SWIG's classes on the source path, as the others refer to them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.java)
file(GLOB roots CONFIGURE_DEPENDS LIST_DIRECTORIES true src/*)
cmake_path(CONVERT "${roots};${generated}" TO_NATIVE_PATH_LIST source_path)
capstan_add_jar(capstan_java JAR capstan.jar SOURCES ${sources}
  OPTIONS --source-path ${source_path} --module-version ${PROJECT_VERSION} -Xdoclint:all,-missing
    @${CMAKE_CURRENT_BINARY_DIR}/capstan_java_ops.stamp
  DEPENDS ${PROJECT_BINARY_DIR}/stubs/java.c ${CMAKE_CURRENT_BINARY_DIR}/capstan_java_ops.stamp)
add_dependencies(capstan_java capstan capstan_java_ops)
