# Links SWIG's C stubs into the library. That takes only SWIG and, for Java, a jni.h of any JDK, so
# a cross build can do it. SWIG's C# and Java output is the same for every target.
find_package(SWIG 4.1 REQUIRED)

block()
  set(include_dir ${PROJECT_SOURCE_DIR}/capi/include)
  set(swig_dir ${PROJECT_SOURCE_DIR}/swig)
  set(stubs_dir ${PROJECT_BINARY_DIR}/stubs)

  file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS RELATIVE ${include_dir}
    ${include_dir}/capstan/*.h ${include_dir}/tensorflow/c/*.h)
  list(FILTER public_headers EXCLUDE REGEX "_macros\\.h$")
  set(header_list "")
  foreach(header ${public_headers})
    string(APPEND header_list "%{\n#include \"${header}\"\n%}\n%include \"${header}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${stubs_dir}/public_headers.i CONTENT "${header_list}")
  list(TRANSFORM public_headers PREPEND ${include_dir}/)

  # Adds the object library capstan_LANGUAGE_stubs, from stubs/LANGUAGE.c. Further arguments go to
  # SWIG, and must make it write its other files under `output_dir`.
  function(capstan_add_stubs language output_dir)
    set(target capstan_${language}_stubs)
    set(stubs ${stubs_dir}/${language}.c)
    file(GLOB interfaces CONFIGURE_DEPENDS ${swig_dir}/${language}*.i)
    add_custom_command(OUTPUT ${stubs}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${output_dir}
      COMMAND ${SWIG_EXECUTABLE} -${language} $<$<BOOL:${CAPSTAN_WERROR}>:-Werror>
        -I${swig_dir} -I${stubs_dir} -I${include_dir} -outdir ${output_dir} -o ${stubs}
        ${ARGN} ${swig_dir}/capstan.i
      DEPENDS ${swig_dir}/capstan.i ${interfaces} ${stubs_dir}/public_headers.i ${public_headers}
      COMMAND_EXPAND_LISTS VERBATIM)
    add_library(${target} OBJECT ${stubs})
    target_include_directories(${target} PRIVATE ${include_dir})
    # The stubs are hundreds of one-line forwarders, which gain nothing from more.
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1 -foptimize-sibling-calls>)
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden)
    target_link_libraries(capstan PRIVATE ${target})
  endfunction()

  if(CAPSTAN_STUBS OR CAPSTAN_CSHARP)
    # Not plain "capstan": on Windows that is the file name of the managed assembly.
    capstan_add_stubs(csharp ${PROJECT_BINARY_DIR}/csharp/generated
      -namespace Capstan.Interop -dllimport libcapstan -outfile NativeMethods.g.cs
      -DSWIG_CSHARP_NO_EXCEPTION_HELPER -DSWIG_CSHARP_NO_STRING_HELPER
      -DSWIG_CSHARP_NO_STRING_WITH_LENGTH_HELPER -DSWIG_CSHARP_NO_IMCLASS_STATIC_CONSTRUCTOR)
  endif()

  if(CAPSTAN_STUBS OR CAPSTAN_JAVA)
    find_program(JDK_COMPILER javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin NO_CMAKE_FIND_ROOT_PATH)
    file(REAL_PATH ${JDK_COMPILER} jdk)
    cmake_path(GET jdk PARENT_PATH jdk)
    cmake_path(GET jdk PARENT_PATH jdk)
    find_file(JNI_HEADER jni.h HINTS ENV JAVA_HOME ${jdk} PATH_SUFFIXES include
      NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    # Alone in its folder, it finds our jni_md.h and not the one for the build machine.
    configure_file(${JNI_HEADER} ${stubs_dir}/jdk/jni.h COPYONLY)

    set(support ${CMAKE_CURRENT_LIST_DIR}/java/native)
    capstan_add_stubs(java ${PROJECT_BINARY_DIR}/java/generated/capstan/interop
      -package capstan.interop -noproxy)
    file(GLOB sources CONFIGURE_DEPENDS ${support}/*.c)
    target_sources(capstan_java_stubs PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES
      COMPILE_OPTIONS $<TARGET_PROPERTY:capstan_warnings,INTERFACE_COMPILE_OPTIONS>)
    target_include_directories(capstan_java_stubs PRIVATE ${support})
    target_include_directories(capstan_java_stubs SYSTEM PRIVATE ${stubs_dir}/jdk)
  endif()
endblock()
