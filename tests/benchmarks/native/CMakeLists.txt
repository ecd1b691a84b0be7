# Built only on request, by the `benchmarks` target.
add_custom_target(benchmarks)
foreach(program ops_bench library_bench startup_bench distributed_bench data_bench model_bench
    peak_bench)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cc)
  target_link_libraries(${program} PRIVATE capstan capstan_warnings)
  add_dependencies(benchmarks ${program})
endforeach()
