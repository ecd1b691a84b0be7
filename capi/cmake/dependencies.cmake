# Finds what the library is built with, and gathers it in the target capstan_dependencies.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(GIF REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(capstan_dependencies INTERFACE)
target_link_libraries(capstan_dependencies INTERFACE
  Eigen3::Eigen GIF::GIF hwy::hwy JPEG::JPEG PNG::PNG Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})

# For a library whose package file Debian lacks, or whose file asks for more than Debian installs.
function(capstan_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_include_directories(capstan_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(capstan_dependencies INTERFACE ${${name}_LIBRARY})
endfunction()

capstan_find_library(farmhash farmhash.h)
capstan_find_library(leveldb leveldb/table.h)
capstan_find_library(re2 re2/re2.h)
capstan_find_library(utf8proc utf8proc.h)
