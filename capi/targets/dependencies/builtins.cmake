# The helpers that compiled code calls, such as complex division. Zig's own archive of them also has
# a memcpy and a libm, which would take the place of the system's: slower, and wrong on subnormals.
file(STRINGS ${zig}/compiler_rt.zig lines REGEX "^    +_ = @import\\(\"compiler_rt/")
string(REGEX MATCHALL "compiler_rt/[A-Za-z0-9_]+\\.zig" parts "${lines}")
set(unwanted ceil cos exp2? fabs fma fmax fmin fmod log log10 log2 round sin sqrt tan trunc
  mem[a-z]+ bcmp div[htx]c3)
# Zig's copy of MinGW relies on it for these.
if(NOT WIN32)
  list(APPEND unwanted floor sincos ssp)
endif()
list(JOIN unwanted "|" unwanted)
list(FILTER parts EXCLUDE REGEX "/(${unwanted})\\.zig")
set(imports "")
foreach(part ${parts})
  string(APPEND imports "  _ = @import(\"${part}\");\n")
endforeach()
file(COPY ${zig}/compiler_rt DESTINATION builtins)
file(CONFIGURE OUTPUT builtins/builtins.zig CONTENT [[
pub const panic = @import("compiler_rt/common.zig").panic;
comptime {
${imports}}
]])

set(builtins ${CMAKE_BINARY_DIR}/builtins/builtins${CMAKE_C_OUTPUT_EXTENSION})
add_custom_command(OUTPUT ${builtins}
  COMMAND ${CAPSTAN_ZIG} build-obj builtins/builtins.zig -femit-bin=${builtins} -target ${triple}
    -mcpu=${cpu} -OReleaseFast -fPIC -fstrip -fno-builtin -fno-compiler-rt -ffunction-sections -lc
  DEPENDS ${CMAKE_BINARY_DIR}/builtins/builtins.zig VERBATIM)
add_custom_target(builtins ALL DEPENDS ${builtins})
