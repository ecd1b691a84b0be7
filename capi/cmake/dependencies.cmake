# Finds what the library is built with. The target capstan_dependencies gathers those that only its
# source files include, which is all but fmt and Protocol Buffers.
find_package(Threads REQUIRED)
add_library(capstan_dependencies INTERFACE)
target_link_libraries(capstan_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
if(WIN32)
  target_link_libraries(capstan_dependencies INTERFACE ntdll api-ms-win-core-synch-l1-2-0)
endif()

# The shipped library has pinned versions: see targets/dependencies.
if(CAPSTAN_DEPENDENCIES)
  target_link_libraries(capstan_dependencies INTERFACE pinned::private)
  add_library(fmt::fmt ALIAS pinned::fmt)
  add_library(protobuf::libprotobuf ALIAS pinned::protobuf)
  find_program(CAPSTAN_PROTOC protoc REQUIRED)
  return()
endif()

# From version 22 it needs Abseil, which only its own package file knows. Debian 12 has no such file.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
set(CAPSTAN_PROTOC protobuf::protoc)

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(GIF REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(capstan_dependencies INTERFACE
  Eigen3::Eigen GIF::GIF hwy::hwy JPEG::JPEG nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB)

# Debian lacks these libraries' package files, or has one that asks for more than it installs.
# vcpkg's are needed, as they name what a static library depends on.
function(capstan_find_library name header)
  if(VCPKG_TOOLCHAIN AND NOT name STREQUAL "farmhash")
    find_package(${name} CONFIG REQUIRED)
    target_link_libraries(capstan_dependencies INTERFACE ${name}::${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_include_directories(capstan_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(capstan_dependencies INTERFACE ${${name}_LIBRARY})
endfunction()

capstan_find_library(farmhash farmhash.h)
capstan_find_library(leveldb leveldb/table.h)
capstan_find_library(re2 re2/re2.h)
capstan_find_library(utf8proc utf8proc.h)
