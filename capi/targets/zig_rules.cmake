# Zig takes a header's output for an object and links it, unless it is told that this is assembly.
set(CMAKE_CXX_COMPILE_OPTIONS_CREATE_PCH -S -Xclang -emit-pch -Xclang -include -Xclang <PCH_HEADER>)
