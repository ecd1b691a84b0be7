# A Python on musl, with just the modules that the corpora's runners import. Debian has none.
cmake_minimum_required(VERSION 3.25)
project(MuslPython NONE)
include(ExternalProject)
include(${CMAKE_CURRENT_SOURCE_DIR}/../../../capi/targets/dependencies/sources.cmake)

source(libffi libf/libffi libffi_3.4.4.orig.tar.gz
  d66c56ad259a82cf2a9dfc408b32bf5da52371500b84745f7fb8b645712df676)
source(python p/python3.11 python3.11_3.11.2.orig.tar.gz
  2411c74bda5bbcfcddaf4531f66d1adc73f247f529aee981b029513aefdbf849)

# musl's own headers lack the kernel's, which libffi needs.
set(ffi ${CMAKE_BINARY_DIR}/ffi)
ExternalProject_Add(ffi SOURCE_DIR ${libffi} BINARY_DIR ${ffi}
  CONFIGURE_COMMAND <SOURCE_DIR>/configure --quiet --disable-shared --disable-docs --with-pic
    --disable-builddir --disable-multi-os-directory --disable-exec-static-tramp CC=musl-gcc
    "CFLAGS=-O1 -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu"
  BUILD_COMMAND make --silent INSTALL_COMMAND "")

include(${CAPSTAN_DEPENDENCIES}/dependencies.cmake)
get_target_property(zlib_headers pinned::zlib INTERFACE_INCLUDE_DIRECTORIES)
set(home ${CMAKE_BINARY_DIR}/python)
file(WRITE ${home}/Modules/Setup.local "*static*
_ctypes _ctypes/_ctypes.c _ctypes/callbacks.c _ctypes/callproc.c _ctypes/cfield.c \
_ctypes/stgdict.c -I${ffi}/include ${ffi}/.libs/libffi.a
_json _json.c
_multiprocessing _multiprocessing/multiprocessing.c _multiprocessing/semaphore.c
_opcode _opcode.c
_posixsubprocess _posixsubprocess.c
_random _randommodule.c
_sha512 sha512module.c
_socket socketmodule.c
_struct _struct.c
array arraymodule.c
binascii binascii.c
fcntl fcntlmodule.c
math mathmodule.c
resource resource.c
select selectmodule.c
zlib zlibmodule.c -I${zlib_headers} ${CAPSTAN_DEPENDENCIES}/libzlib.a
")
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
ExternalProject_Add(interpreter DEPENDS ffi SOURCE_DIR ${python} BINARY_DIR ${home}
  CONFIGURE_COMMAND <SOURCE_DIR>/configure --quiet --with-pkg-config=no CC=musl-gcc
    --build=x86_64-linux-gnu
    "OPT=-Og -DNDEBUG -w"
  BUILD_COMMAND make --silent --jobs ${cores} python pybuilddir.txt INSTALL_COMMAND "")
