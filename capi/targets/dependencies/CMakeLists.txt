# Builds the parts of each dependency that the library uses, as static libraries for one target.
# The build folder then holds dependencies.cmake, which imports them, and their licences.
cmake_minimum_required(VERSION 3.25)
project(CapstanDependencies LANGUAGES C CXX)
include(ExternalProject)
include(sources.cmake)

source(catch2 c/catch2 catch2_2.13.10.orig.tar.gz
  2f4fe284449cf17394350e027ae21958973a61b9161197d416e2dfca16167686)
source(eigen e/eigen3 eigen3_3.4.0.orig.tar.bz2
  b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626
  COPYING.README COPYING.MPL2 COPYING.BSD COPYING.APACHE)
source(farmhash f/farmhash farmhash_0~git20190513.0d859a8.orig.tar.xz
  e2fc97337d22a598d1b35697c20a9a9c638abccff2793e2cab12d01eec5bc496 COPYING)
source(fmt f/fmtlib fmtlib_10.1.1+ds1.orig.tar.gz
  7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17 LICENSE.rst)
source(giflib g/giflib giflib_5.2.2.orig.tar.gz
  be7ffbd057cadebe2aa144542fd90c6838c6a083b5e8a9048b8ee3b66b29d5fb COPYING)
source(highway h/highway highway_1.2.0.orig.tar.gz
  7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343 LICENSE)
source(leveldb l/leveldb leveldb_1.23.orig.tar.gz
  9a37f8a6174f09bd622bc723b55881dc541cd50747cbd08831c2a82d620f6d76 LICENSE)
source(libjpeg-turbo libj/libjpeg-turbo libjpeg-turbo_2.1.5.orig.tar.gz
  254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c LICENSE.md README.ijg)
source(libpng libp/libpng1.6 libpng1.6_1.6.48.orig.tar.gz
  b17e99026055727e8cba99160c3a9a7f9af788e9f786daeadded5a42243f1dd0 LICENSE)
source(nlohmann-json n/nlohmann-json3 nlohmann-json3_3.11.3.orig.tar.gz
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406 LICENSE.MIT)
source(protobuf p/protobuf protobuf_3.21.12.orig.tar.gz
  930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53 LICENSE)
source(re2 r/re2 re2_20220601+dfsg.orig.tar.xz
  3bc61251da3b0b97be40a8a127818c517c62516e4eda11fc901d29496663df54 LICENSE)
# Debian's archive of that version lacks its tables, and the later versions need Abseil.
source(re2_tables r/re2 re2_20240702.orig.tar.gz
  eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b)
source(snappy s/snappy snappy_1.2.2.orig.tar.gz
  90f74bc1fbf78a6c56b3c4a082a05103b3a56bb17bca1a27e052ea11723292dc COPYING)
source(utf8proc u/utf8proc utf8proc_2.9.0.orig.tar.gz
  18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1 LICENSE.md)
source(zlib z/zlib zlib_1.3.dfsg+really1.3.1.orig.tar.gz
  60dd315c07f616887caa029408308a018ace66e3d142726a97db164b3b8f69fb LICENSE)

cmake_path(GET CAPSTAN_ZIG PARENT_PATH zig)
set(zig ${zig}/../lib/zig)
notice(llvm "LLVM's libc++, libc++abi and libunwind" ${zig}/libcxx/LICENSE.TXT)
notice(zig "Zig's compiler runtime" ${zig}/../../LICENSE)
notice(mingw-w64 "The MinGW-w64 runtime, in the library for Windows" ${zig}/libc/mingw/COPYING)
# These numbers come with no file, but under the same three clauses as LevelDB.
file(READ ${leveldb}/LICENSE terms)
string(REGEX REPLACE ".*\n(Redistribution and use)" "\\1" terms "${terms}")
string(REPLACE "Google Inc." "the University of New South Wales, the University of Waikato,"
  terms "${terms}")
notice(sobol "Sobol direction numbers\n\nCopyright (c) 2008, Frances Y. Kuo and Stephen Joe\n\n${terms}")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-w -fvisibility=hidden
  $<$<COMPILE_LANGUAGE:CXX>:-fc++-static-destructors=thread-local>)
set(generated ${CMAKE_BINARY_DIR}/include)

# Adds a static library of the FILES, which are patterns under ROOT, less those that match EXCEPT.
function(library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ROOT;EXCEPT" "FILES;INCLUDE;DEFINE")
  list(TRANSFORM arg_FILES PREPEND ${arg_ROOT}/)
  file(GLOB files RELATIVE ${arg_ROOT} ${arg_FILES})
  if(arg_EXCEPT)
    list(FILTER files EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  list(TRANSFORM files PREPEND ${arg_ROOT}/)
  add_library(${name} STATIC ${files})
  target_include_directories(${name} PUBLIC ${arg_ROOT} ${arg_INCLUDE})
  target_compile_definitions(${name} PUBLIC ${arg_DEFINE})
  set_property(GLOBAL APPEND PROPERTY libraries ${name})
endfunction()

library(farmhash ROOT ${farmhash}/src FILES farmhash.cc)
library(fmt ROOT ${fmt}/include FILES ../src/format.cc)
library(giflib ROOT ${giflib} FILES dgif_lib.c gif_err.c gifalloc.c openbsd-reallocarray.c)
library(re2 ROOT ${re2} FILES re2/*.cc util/rune.cc util/strutil.cc EXCEPT filter)
foreach(table perl_groups unicode_casefold unicode_groups)
  target_sources(re2 PRIVATE ${re2_tables}/re2/${table}.cc)
endforeach()
library(utf8proc ROOT ${utf8proc} FILES utf8proc.c DEFINE UTF8PROC_STATIC)
library(zlib ROOT ${zlib} FILES *.c EXCEPT ^gz)

library(highway ROOT ${highway} DEFINE HWY_STATIC_DEFINE
  FILES hwy/abort.cc hwy/aligned_allocator.cc hwy/targets.cc)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # Every such machine has NEON, so there is nothing to choose when it runs.
  target_compile_definitions(highway PUBLIC HWY_COMPILE_ONLY_STATIC HWY_DISABLED_TARGETS=0)
endif()

configure_file(${libpng}/scripts/pnglibconf.h.prebuilt ${generated}/pnglibconf.h COPYONLY)
library(libpng ROOT ${libpng} FILES png*.c EXCEPT test INCLUDE ${generated})
target_compile_definitions(libpng PRIVATE PNG_ARM_NEON_OPT=0)
target_link_libraries(libpng PUBLIC zlib)

string(JOIN "|" unused test[^r] mock benchmark gzip_stream printer service differencer comparator
  field_mask_util\\. time_util delimited)
library(protobuf ROOT ${protobuf}/src EXCEPT ${unused}
  FILES google/protobuf/*.cc google/protobuf/io/*.cc google/protobuf/stubs/*.cc
    google/protobuf/util/*.cc google/protobuf/util/internal/*.cc)

block()
  set(PROJECT_VERSION_MAJOR 1)
  set(PROJECT_VERSION_MINOR 2)
  set(PROJECT_VERSION_PATCH 2)
  set(HAVE_SYS_UIO_H_01 0)
  configure_file(${snappy}/snappy-stubs-public.h.in ${generated}/snappy-stubs-public.h)
endblock()
library(snappy ROOT ${snappy} FILES snappy.cc snappy-sinksource.cc INCLUDE ${generated})

library(leveldb ROOT ${leveldb}/include FILES ../table/*.cc ../util/*.cc
  EXCEPT "test|arena|bloom|histogram|merger|env_")
set(system $<IF:$<PLATFORM_ID:Windows>,windows,posix>)
target_sources(leveldb PRIVATE ${leveldb}/util/env_${system}.cc)
target_include_directories(leveldb PRIVATE ${leveldb})
target_compile_definitions(leveldb PRIVATE LEVELDB_PLATFORM_$<UPPER_CASE:${system}> HAVE_SNAPPY=1)
target_link_libraries(leveldb PRIVATE snappy)

target_precompile_headers(protobuf PRIVATE ../standard_headers.h <google/protobuf/message.h>)
target_precompile_headers(leveldb PRIVATE ../standard_headers.h)
target_precompile_headers(re2 PRIVATE ../standard_headers.h)
# Most of it reads text and JSON, rarely.
target_compile_options(protobuf PRIVATE -Os)

# Its vector code is assembly, which its own build knows best.
set(jpeg ${CMAKE_BINARY_DIR}/jpeg)
ExternalProject_Add(jpeg SOURCE_DIR ${libjpeg-turbo} BINARY_DIR ${jpeg}
  CMAKE_ARGS --log-level=WARNING -Wno-dev --toolchain ${CMAKE_TOOLCHAIN_FILE}
    -DCAPSTAN_TARGET=${CAPSTAN_TARGET} -DCAPSTAN_ZIG=${CAPSTAN_ZIG} -DCMAKE_BUILD_TYPE=Release
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_C_VISIBILITY_PRESET=hidden -DENABLE_SHARED=OFF
    -DWITH_TURBOJPEG=OFF -DREQUIRE_SIMD=ON -DBUILD=capstan -DCMAKE_INSTALL_PREFIX=${jpeg}
    -DCMAKE_POLICY_DEFAULT_CMP0063=NEW
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --target jpeg-static
  INSTALL_COMMAND "")

include(builtins.cmake)

get_property(libraries GLOBAL PROPERTY libraries)
add_library(private INTERFACE)
target_include_directories(private INTERFACE ${eigen} ${libjpeg-turbo} ${jpeg}
  ${nlohmann-json}/single_include)
target_compile_definitions(private INTERFACE EIGEN_MPL2_ONLY)
set(linked ${libraries})
list(REMOVE_ITEM linked protobuf fmt)
target_link_libraries(private INTERFACE ${linked} ${jpeg}/libjpeg.a ${builtins})
target_link_options(private INTERFACE -rtlib=none)
add_library(catch2 INTERFACE)
target_include_directories(catch2 INTERFACE ${catch2}/single_include)
export(TARGETS ${libraries} private catch2 NAMESPACE pinned:: FILE dependencies.cmake)
