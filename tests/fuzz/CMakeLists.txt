if(CAPSTAN_SANITIZE)
  add_compile_options(-fno-sanitize=fuzzer-no-link)
else()
  add_compile_options(-O0)
endif()

add_library(capstan_fuzz_targets OBJECT
  archives.cc data_files.cc media.cc message_mutator.cc op_mutator.cc op_program.cc parsers.cc readers.cc
  record_files.cc safetensors.cc sandbox.cc)
target_link_libraries(capstan_fuzz_targets PUBLIC capstan_objects capstan_warnings)
# For zlib's checksum.
target_link_libraries(capstan_fuzz_targets PRIVATE capstan_dependencies)

add_executable(fuzz_replay replay_main.cc)
target_link_libraries(fuzz_replay PRIVATE capstan_fuzz_targets capstan_objects)

if(CAPSTAN_SANITIZE STREQUAL "address")
  add_executable(fuzz libfuzzer_main.cc)
  target_link_libraries(fuzz PRIVATE capstan_fuzz_targets capstan_objects)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

add_test(NAME fuzz.seeds COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py seeds)
set_tests_properties(fuzz.seeds PROPERTIES FIXTURES_SETUP seeds)

# Each seed and each past finding, with a few seeded mutants.
foreach(target ops graph function checkpoint model onnx example json csv proto encoded
    jpeg png gif bmp wav records lines csv_file archive safetensors photo numpy)
  add_test(NAME fuzz.${target}
    COMMAND sh -c "\"$0\" ${target} 10 seeds/${target}/*" $<TARGET_FILE:fuzz_replay>)
  set_tests_properties(fuzz.${target} PROPERTIES FIXTURES_REQUIRED seeds)
endforeach()
