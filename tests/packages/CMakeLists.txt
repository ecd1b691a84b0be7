# The quick checks. `./run package --verify` runs these and the slow ones.
set(packages ${CMAKE_CURRENT_BINARY_DIR}/made)
set(check bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${packages})

if(CAPSTAN_INSTALL)
  add_test(NAME packages.install COMMAND ${check} install)
endif()
if(CAPSTAN_CSHARP AND CAPSTAN_JAVA)
  add_test(NAME packages.make COMMAND ${check} make)
  set_tests_properties(packages.make PROPERTIES FIXTURES_SETUP packages)
  foreach(name packager nuget plug_ins fsi jar class_loaders fat_jars read_only_home)
    add_test(NAME packages.${name} COMMAND ${check} ${name})
    set_tests_properties(packages.${name} PROPERTIES FIXTURES_REQUIRED packages)
  endforeach()
  set_tests_properties(packages.nuget packages.plug_ins packages.fsi PROPERTIES
    RESOURCE_LOCK nuget_cache)
endif()
