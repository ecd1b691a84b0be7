file(GLOB doc_pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md
  ${PROJECT_SOURCE_DIR}/tests/api/released/*.md)

# Adds a rule that writes the docs' examples in `language` to `output`, as a class of tests.
function(capstan_extract_examples language output)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/extract.py)
  add_custom_command(OUTPUT ${output}
    COMMAND Python3::Interpreter ${script} ${language} ${output} ${doc_pages}
    DEPENDS ${script} ${doc_pages} VERBATIM)
endfunction()
