# A project of its own, which `./run bench` builds: nothing in Capstan's build needs a peer.
cmake_minimum_required(VERSION 3.25)
project(CapstanPeers LANGUAGES CXX)

set(TORCH_PREFIX "" CACHE PATH "A conda environment with libtorch")
set(TENSORFLOW_PREFIX "" CACHE PATH "A conda environment with libtensorflow")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_BUILD_TYPE Release)

# The peers need the newer libstdc++ that comes with them.
function(add_peer target source prefix)
  add_executable(${target} ${source})
  target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include)
  target_link_directories(${target} PRIVATE ${prefix}/lib)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--allow-shlib-undefined,--disable-new-dtags)
endfunction()

add_peer(libtorch_bench libtorch_bench.cc ${TORCH_PREFIX} torch torch_cpu c10)
target_include_directories(libtorch_bench SYSTEM PRIVATE ${TORCH_PREFIX}/include/torch/csrc/api/include)
add_peer(libtensorflow_bench ../native/ops_bench.cc ${TENSORFLOW_PREFIX} tensorflow tensorflow_framework)
add_peer(libtensorflow_startup ../native/startup_bench.cc ${TENSORFLOW_PREFIX} tensorflow tensorflow_framework)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # It must start before the libraries that ask, and must not bring in the system's libstdc++.
  add_library(hide_avx512 MODULE hide_avx512.cc)
  target_link_options(hide_avx512 PRIVATE LINKER:-z,initfirst,--as-needed)
endif()
