/* How C types appear in Java. A pointer is a long, an enum an int, text a String, bytes with their
 * number a Buffer, and a TF_Output or TF_Input two longs. */

%module NativeMethods

%{
#include "stub_support.h"
#include "upcalls.h"

/* A stub that converts arguments has a local of this name. Elsewhere the tests below fold away. */
static StubCall* const _global_call = NULL;
%}

%exception {
  if (_global_call == NULL || BeginCall(_global_call)) {
    $action
  }
  if (_global_call != NULL && !EndCall(_global_call)) return $null;
}

%include "enumsimple.swg"
%javaconst(1);

%pragma(java) jniclassclassmodifiers = "final class"
%pragma(java) jniclasscode = %{
  static {
    NativeLibrary.load();
  }
%}
%pragma(java) moduleclassmodifiers = "/** The C API, function for function. */
public final class"
%pragma(java) modulecode = %{
  /** Leaves out a bound of a subscript. */
  public static final long CAPSTAN_OPEN = Long.MIN_VALUE;

  private NativeMethods() {}
%}

%define JAVA_TYPE(PATTERN, JNI, JAVA)
%typemap(jni) PATTERN "JNI"
%typemap(jtype) PATTERN "JAVA"
%typemap(jstype) PATTERN "JAVA"
%typemap(javain) PATTERN "$javainput"
%typemap(javaout) PATTERN { return $jnicall; }
%typemap(freearg) PATTERN ""
%typemap(argout) PATTERN ""
%enddef

/* An argument that BeginCall must finish converting, or EndCall clean up. */
%define CONVERTED(PATTERN, CODE)
%typemap(check) PATTERN (StubCall _global_storage, StubCall* _global_call = NULL) {
  if (_global_call == NULL) _global_call = OpenCall(&_global_storage, jenv);
  CODE;
}
%typemap(in) PATTERN ""
%enddef

/* Numbers and addresses. Each number gets a local named after it, for the counts of arrays. */

%define NUMBER(PATTERN, JNI, JAVA)
JAVA_TYPE(PATTERN, JNI, JAVA)
%typemap(in) PATTERN %{
  const jlong in_$1_name = $input;
  $1 = ($1_ltype)in_$1_name;
%}
%typemap(out) PATTERN %{ $result = (JNI)$1; %}
%enddef

NUMBER(int, jint, int)
NUMBER(int64_t, jlong, long)
NUMBER(uint64_t, jlong, long)
NUMBER(size_t, jlong, long)
NUMBER(uintptr_t, jlong, long)
NUMBER(unsigned char, jboolean, boolean)

%define ADDRESS(PATTERN)
JAVA_TYPE(PATTERN, jlong, long)
%typemap(in) PATTERN %{ $1 = ($1_ltype)(intptr_t)$input; %}
%typemap(check) PATTERN ""
%typemap(out) PATTERN %{ $result = (jlong)(intptr_t)$1; %}
%enddef

ADDRESS(SWIGTYPE*)
ADDRESS(SWIGTYPE* const)

/* Text */

JAVA_TYPE(const char*, jbyteArray, String)
%typemap(jtype) const char* "byte[]"
%typemap(javain) const char* "Utf8.encode($javainput)"
%typemap(javaout) const char* { return Utf8.decode($jnicall); }
CONVERTED(const char*, $1 = CopyText(_global_call, $input))
%typemap(out) const char* %{ $result = NewText(jenv, $1); %}

/* A pointer to bytes and their number are one Buffer. */

%define BYTES(PATTERN, FACTORY)
JAVA_TYPE(PATTERN, jlong, java.nio.Buffer)
%typemap(jni) PATTERN "jobject bytes_base, jlong bytes_offset, jlong"
%typemap(jtype) PATTERN "Object bytesBase, long bytesOffset, long"
%typemap(javain, pre="    Bytes bytes = Bytes.FACTORY($javainput);") PATTERN
  "bytes.base, bytes.offset, bytes.size"
CONVERTED(PATTERN, LendBytes(_global_call, bytes_base, bytes_offset, $2 = $input, (void**)&$1))
%enddef

BYTES((const void* data, size_t num_bytes), readable)
BYTES((const void* proto, size_t proto_len), readable)
BYTES((const void* value, size_t length), readable)
BYTES((const char* data, size_t length), readable)
BYTES((const char* value, size_t length), readable)
BYTES((const char* serialized_function_def, size_t size), readable)
BYTES((void* data, size_t num_bytes), writable)

/* So are a list of arrays, their lengths and their number one array of arrays. */

%define BYTE_LISTS(PATTERN)
JAVA_TYPE(PATTERN, jobjectArray, byte[][])
CONVERTED(PATTERN, $3 = CopyByteLists(_global_call, $input, (void***)&$1, &$2))
%enddef
%define SHAPES(PATTERN)
JAVA_TYPE(PATTERN, jobjectArray, long[][])
CONVERTED(PATTERN, $3 = CopyShapes(_global_call, $input, (int64_t***)&$1, &$2))
%enddef

BYTE_LISTS((const void* const* values, const size_t* lengths, int num_values))
BYTE_LISTS((const void* const* protos, const size_t* proto_lens, int num_shapes))
SHAPES((const int64_t* const* dims, const int* num_dims, int num_shapes))
SHAPES((const int64_t** dims, const int* num_dims, int num_values))

/* Arrays. The count of `items` is the argument `num_items`, unless java_counts.i says otherwise.
 * A stub that has neither does not compile: no array goes unchecked. */

%define ARRAY(PATTERN, JNI, JAVA, KIND, COPY_BACK)
JAVA_TYPE(PATTERN, JNI, JAVA)
%typemap(in) PATTERN ""
%typemap(check) PATTERN (StubCall _global_storage, StubCall* _global_call = NULL) %{ {
  const jlong count = LISTED_OR(COUNT_$symname_$1_name, in_num_$1_name);
  if (_global_call == NULL) _global_call = OpenCall(&_global_storage, jenv);
  $1 = ($1_ltype)CopyArray(_global_call, "$symname: $1_name", $input, KIND, count, COPY_BACK);
} %}
%enddef

%define ARRAYS(ITEM, JNI, JAVA, KIND)
ARRAY(ITEM const*, JNI, JAVA, KIND, false)
ARRAY(ITEM*, JNI, JAVA, KIND, true)
%enddef

ARRAYS(unsigned char, jbooleanArray, boolean[], kBooleans)
ARRAYS(int, jintArray, int[], kInts)
ARRAYS(TF_DataType, jintArray, int[], kInts)
ARRAYS(float, jfloatArray, float[], kFloats)
ARRAYS(double, jdoubleArray, double[], kDoubles)
ARRAYS(int64_t, jlongArray, long[], kLongs)
ARRAYS(size_t, jlongArray, long[], kLongs)
ARRAYS(SWIGTYPE*, jlongArray, long[], kLongs)
ARRAYS(TF_Input, jlongArray, long[], kPorts)
ARRAYS(TF_Output, jlongArray, long[], kPorts)
/* Only read, though not const. Copying them back would slow down the most frequent calls. */
ARRAY(TFE_TensorHandle** inputs, jlongArray, long[], kLongs, false)
ARRAY(TFE_TensorHandle** tensors, jlongArray, long[], kLongs, false)

ARRAY(const char* const*, jobjectArray, String[], kTexts, false)
%typemap(jtype) const char* const* "byte[][]"
%typemap(javain) const char* const* "Utf8.encodeAll($javainput)"

%include "java_counts.i"

/* Structs */

%define PORT(TYPE)
%ignore TYPE;
JAVA_TYPE(TYPE, jlongArray, long[])
CONVERTED(TYPE, CopyPort(_global_call, "$symname: $1_name", $input, &$1))
%typemap(out) TYPE %{ $result = NewPort(jenv, $1.oper, $1.index); %}
%enddef

PORT(TF_Input)
PORT(TF_Output)

%nodefaultctor;
%immutable TF_Buffer::data;
%immutable TF_Buffer::length;
%ignore TF_Buffer::data_deallocator;

/* Callbacks, and memory that Java must see in place */

%typemap(in, numinputs=0) JNIEnv* env %{ $1 = jenv; %}
JAVA_TYPE(jobject ViewMemory, jobject, java.nio.ByteBuffer)
%javamethodmodifiers PrepareUpcalls "";
%javamethodmodifiers NewDispatchedCallback "";
%javamethodmodifiers SetDispatchedLog "";
%javamethodmodifiers ViewMemory "";
void PrepareUpcalls(JNIEnv* env);
Capstan_Callback* NewDispatchedCallback(JNIEnv* env, jobject dispatcher);
void SetDispatchedLog(JNIEnv* env, jobject dispatcher);
jobject ViewMemory(JNIEnv* env, void* address, int64_t size);
