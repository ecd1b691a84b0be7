vcpkg_check_linkage(ONLY_STATIC_LIBRARY)
vcpkg_from_github(OUT_SOURCE_PATH source REPO google/farmhash
  REF 0d859a811870d10f53a594927d0d0b97573ad06d
  SHA512 7bc14931e488464c1cedbc17551fb90a8cec494d0e0860db9df8efff09000fd8d91e01060dd5c5149b1104ac4ac8bf7eb57e5b156b05ef42636938edad1518f1)
file(WRITE ${source}/CMakeLists.txt [[
cmake_minimum_required(VERSION 3.25)
project(farmhash CXX)
add_library(farmhash STATIC src/farmhash.cc)
install(TARGETS farmhash)
install(FILES src/farmhash.h TYPE INCLUDE)
]])
vcpkg_cmake_configure(SOURCE_PATH ${source})
vcpkg_cmake_install()
file(REMOVE_RECURSE ${CURRENT_PACKAGES_DIR}/debug/include)
vcpkg_install_copyright(FILE_LIST ${source}/COPYING)
