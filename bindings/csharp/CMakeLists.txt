find_program(DOTNET_EXECUTABLE dotnet REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/csharp/generated)
capstan_add_generated_ops(csharp_ops csharp ${generated})

# Everything that the C# projects need from CMake.
add_custom_target(csharp_sources)
add_dependencies(csharp_sources capstan csharp_ops)

# One run of MSBuild covers the library and, with the tests, every program too. It decides for
# itself what is out of date. The analyzers are left to `dotnet format`.
if(CAPSTAN_TESTS)
  set(project Capstan.slnx)
else()
  set(project Capstan.Numerics/Capstan.Numerics.csproj)  # It refers to the other library.
endif()
add_custom_target(csharp ALL
  COMMAND ${DOTNET_EXECUTABLE} build ${project} --configuration Release --nologo --verbosity quiet
    --disable-build-servers -p:CapstanBuildDirectory=${PROJECT_BINARY_DIR} -p:RunAnalyzers=false
    -p:Version=${PROJECT_VERSION} -p:TreatWarningsAsErrors=$<IF:$<BOOL:${CAPSTAN_WERROR}>,true,false>
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
add_dependencies(csharp csharp_sources)
