# The samples that are projects of their own, on the data that `./run sample` gives them. A small
# model stands in for ResNet-18.
set(samples ${PROJECT_SOURCE_DIR}/samples)
set(data ${CMAKE_CURRENT_BINARY_DIR}/data)
set(resnet ${PROJECT_SOURCE_DIR}/tests/saving/onnx/resnet_stand_in.onnx)

add_test(NAME samples.data COMMAND Python3::Interpreter ${samples}/make_data.py ${data})
set_tests_properties(samples.data PROPERTIES FIXTURES_SETUP sample_data)

function(capstan_add_sample_test name expected)
  add_test(NAME samples.${name} COMMAND ${ARGN})
  set_tests_properties(samples.${name} PROPERTIES FIXTURES_REQUIRED sample_data
    PASS_REGULAR_EXPRESSION "${expected}\n$")
endfunction()

set(images_learnt "validation accuracy as saved (0\\.[6-9]|1\\.0)[0-9]+")
set(texts_learnt "lawyer\\? law\nvalidation accuracy 0\\.[89][0-9]+")

if(CAPSTAN_CSHARP)
  set(programs ${PROJECT_BINARY_DIR}/csharp/bin)
  capstan_add_sample_test(images.csharp "${images_learnt}" ${DOTNET_EXECUTABLE}
    ${programs}/ImageClassifier/release/ImageClassifier.dll ${data}/images ${resnet} csharp.onnx)
  capstan_add_sample_test(text.csharp "${texts_learnt}" ${DOTNET_EXECUTABLE}
    ${programs}/TextClassifier/release/TextClassifier.dll ${data}/texts.csv)
  capstan_add_sample_test(serving "requests were answered rightly over 9 swaps"
    ${DOTNET_EXECUTABLE} ${programs}/Serving/release/Serving.dll)
endif()

if(CAPSTAN_JAVA)
  find_file(JAR_commons-csv commons-csv.jar PATHS /usr/share/java PATH_SUFFIXES share/java REQUIRED)
  set(java ${Java_JAVA_EXECUTABLE} -Dcapstan.library.path=$<TARGET_FILE_DIR:capstan>
    -cp ${PROJECT_BINARY_DIR}/java/capstan.jar:${JAR_commons-csv})
  capstan_add_sample_test(images.java "${images_learnt}"
    ${java} ${samples}/images/ImageClassifier.java ${data}/images ${resnet} java.onnx)
  capstan_add_sample_test(text.java "${texts_learnt}"
    ${java} ${samples}/text/TextClassifier.java ${data}/texts.csv)
endif()
