/* What the typemaps of swig/java.i call to convert arguments. */
#ifndef CAPSTAN_JAVA_STUB_SUPPORT_H_
#define CAPSTAN_JAVA_STUB_SUPPORT_H_

#include <jni.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"

typedef enum ItemKind {
  kBooleans,
  kBytes,
  kInts,
  kLongs,
  kFloats,
  kDoubles,
  kPorts, /* A TF_Input or TF_Output, which is two longs. */
  kTexts
} ItemKind;

/* The temporaries of one stub call. Once a conversion has thrown, the later ones do nothing. */
typedef struct StubCall {
  JNIEnv* env;
  bool failed;
  struct Spill* spills;
  struct CopyBack* copies_back;
  struct Loan* loans;
  size_t used;
  _Alignas(max_align_t) char room[512];
} StubCall;

StubCall* OpenCall(StubCall* call, JNIEnv* env);
/* Whether the function may be called. No JNI call is allowed from here until EndCall. */
bool BeginCall(StubCall* call);
/* Copies results back and frees everything. False if a Java exception is pending. */
bool EndCall(StubCall* call);

/* Each gives NULL for null. What they return lasts until EndCall. */
char* CopyText(StubCall* call, jbyteArray utf8);
void* CopyArray(StubCall* call, const char* what, jarray array, ItemKind kind, jlong count,
                bool copy_back);
void CopyPort(StubCall* call, const char* what, jlongArray pair, void* port);
/* These two return the number of lists. A null shape has an unknown rank. */
int CopyByteLists(StubCall* call, jobjectArray lists, void*** items, size_t** lengths);
int CopyShapes(StubCall* call, jobjectArray shapes, int64_t*** dims, int** ranks);
/* Takes the parts of a capstan.interop.Bytes. BeginCall points `data` at it, without copying. */
void LendBytes(StubCall* call, jobject base, jlong offset, jlong size, void** data);
bool HasLoans(void);

jbyteArray NewText(JNIEnv* env, const char* text);
jlongArray NewPort(JNIEnv* env, TF_Operation* operation, int index);

jobject ViewMemory(JNIEnv* env, void* address, int64_t size);

#endif /* CAPSTAN_JAVA_STUB_SUPPORT_H_ */
