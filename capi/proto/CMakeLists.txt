# The messages' generated code. Sources include it as "proto/graph.pb.h".

file(GLOB protos CONFIGURE_DEPENDS *.proto)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH import_root)
set(generated_root ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schema ${generated_root}/proto/schema)
set(generated ${schema}.inc)
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  list(APPEND generated ${generated_root}/proto/${name}.pb.cc ${generated_root}/proto/${name}.pb.h)
endforeach()

# Lite messages cannot read text, so the library also holds their descriptors, as schema.inc.
file(MAKE_DIRECTORY ${generated_root}/proto)
add_custom_command(OUTPUT ${generated}
  COMMAND ${CAPSTAN_PROTOC} -I ${import_root} --cpp_out=${generated_root}
    --descriptor_set_out=${schema}.bin --include_imports ${protos}
  COMMAND ${CMAKE_COMMAND} -D INPUT=${schema}.bin -D OUTPUT=${schema}.inc
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${protos} embed.cmake
  COMMENT "Generating the protocol buffer code")

add_library(capstan_proto STATIC ${generated})
set_target_properties(capstan_proto PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(capstan_proto PRIVATE $<$<CONFIG:Release>:-Og>)
target_include_directories(capstan_proto SYSTEM PUBLIC ${generated_root})
target_link_libraries(capstan_proto PUBLIC protobuf::libprotobuf)
