# `cmake --install`: the libraries, the headers, and files for find_package and pkg-config.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Capstan)
set(generated ${PROJECT_BINARY_DIR}/install)

# Dependencies from outside the system's directories must be found again after installing.
set_target_properties(capstan PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS capstan EXPORT Capstan INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/capi/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE
  DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/capstan)

# Every dependency is private, so the exported target is the whole package file.
install(EXPORT Capstan NAMESPACE Capstan:: FILE CapstanConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${generated}/CapstanConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/CapstanConfigVersion.cmake DESTINATION ${package_dir})

# Relative to the .pc file, so that `--prefix` works and the installed tree can move.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE include_from_lib)
configure_file(${CMAKE_CURRENT_LIST_DIR}/capstan.pc.in ${generated}/capstan.pc @ONLY)
install(FILES ${generated}/capstan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()
# TensorFlow keeps some of its C functions in libtensorflow_framework, so programs name that too.
set(links "")
foreach(name libtensorflow libtensorflow_framework)
  file(CREATE_LINK libcapstan.so ${generated}/${name}.so.2 SYMBOLIC)
  file(CREATE_LINK ${name}.so.2 ${generated}/${name}.so SYMBOLIC)
  list(APPEND links ${generated}/${name}.so.2 ${generated}/${name}.so)
endforeach()
set(unless_asked EXCLUDE_FROM_ALL)
if(CAPSTAN_INSTALL_TENSORFLOW_NAMES)
  set(unless_asked "")
endif()
install(FILES ${links} TYPE LIB COMPONENT tensorflow_names ${unless_asked})
