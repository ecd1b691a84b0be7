#include "stub_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "capstan/cancellation.h"
#include "capstan/runtime.h"

_Static_assert(sizeof(void*) == sizeof(jlong) && sizeof(size_t) == sizeof(jlong),
               "arrays of pointers and sizes cross as long[]");
_Static_assert(sizeof(TF_Output) == 2 * sizeof(jlong), "a port crosses as two longs");

typedef struct Spill {
  struct Spill* next;
  max_align_t room[];
} Spill;

typedef struct CopyBack {
  struct CopyBack* next;
  jarray array;
  ItemKind kind;
  jsize count;
  void* items;
} CopyBack;

/* A heap array that the collector may not move during the call. */
typedef struct Loan {
  struct Loan* next;
  jarray array;
  jlong offset;
  void** data;
  void* start;
} Loan;

static JavaVM* vm;
static jfieldID bytes_array, bytes_direct, bytes_offset, bytes_size;
static jmethodID dispatcher_dispatch, log_dispatch;
static jclass thread_class;
static jmethodID thread_current, thread_is_interrupted;
/* Whether the thread is in a call that was lent a heap array, and so may not call the JVM. */
static _Thread_local bool has_loans;

static unsigned char IsInterrupted(void) {
  JNIEnv* env = NULL;
  if (has_loans || (*vm)->GetEnv(vm, (void**)&env, JNI_VERSION_1_8) != JNI_OK) return 0;
  jobject thread = (*env)->CallStaticObjectMethod(env, thread_class, thread_current);
  const bool interrupted =
      !(*env)->ExceptionCheck(env) && (*env)->CallBooleanMethod(env, thread, thread_is_interrupted);
  /* It fails only for lack of stack, and the next poll may have more. */
  (*env)->ExceptionClear(env);
  (*env)->DeleteLocalRef(env, thread);
  return interrupted;
}

static bool HeedInterrupts(JNIEnv* env) {
  jclass found = (*env)->FindClass(env, "java/lang/Thread");
  thread_class = found == NULL ? NULL : (*env)->NewGlobalRef(env, found);
  if (thread_class == NULL) return false;
  thread_current = (*env)->GetStaticMethodID(env, found, "currentThread", "()Ljava/lang/Thread;");
  thread_is_interrupted = (*env)->GetMethodID(env, found, "isInterrupted", "()Z");
  Capstan_SetInterruptCheck(IsInterrupted);
  return true;
}

JNIEXPORT void JNICALL JNI_OnUnload(JavaVM* unloading_vm, void* reserved) {
  (void)unloading_vm;
  (void)reserved;
  Capstan_SetInterruptCheck(NULL);
}

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM* loading_vm, void* reserved) {
  (void)reserved;
  vm = loading_vm;
  JNIEnv* env = NULL;
  if ((*vm)->GetEnv(vm, (void**)&env, JNI_VERSION_1_8) != JNI_OK) return JNI_ERR;
  jclass bytes = (*env)->FindClass(env, "capstan/interop/Bytes");
  if (bytes == NULL) return JNI_ERR;
  jclass dispatcher = (*env)->FindClass(env, "capstan/interop/Callbacks$Dispatcher");
  if (dispatcher == NULL) return JNI_ERR;
  jclass log = (*env)->FindClass(env, "capstan/interop/Callbacks$LogDispatcher");
  if (log == NULL) return JNI_ERR;
  bytes_array = (*env)->GetFieldID(env, bytes, "array", "Ljava/lang/Object;");
  bytes_direct = (*env)->GetFieldID(env, bytes, "direct", "Ljava/nio/Buffer;");
  bytes_offset = (*env)->GetFieldID(env, bytes, "offset", "J");
  bytes_size = (*env)->GetFieldID(env, bytes, "size", "J");
  dispatcher_dispatch = (*env)->GetMethodID(env, dispatcher, "dispatch", "(JJ)V");
  log_dispatch = (*env)->GetMethodID(env, log, "dispatch", "(I[B)V");
  return HeedInterrupts(env) ? JNI_VERSION_1_8 : JNI_ERR;
}

static void Throw(StubCall* call, const char* class_name, const char* message) {
  JNIEnv* env = call->env;
  call->failed = true;
  jclass type = (*env)->FindClass(env, class_name);
  if (type != NULL) (*env)->ThrowNew(env, type, message);
}

static void* Allocate(StubCall* call, size_t size) {
  if (call->failed) return NULL;
  const size_t unit = _Alignof(max_align_t);
  const size_t padded = (size + unit) / unit * unit;
  if (padded <= sizeof(call->room) - call->used) {
    call->used += padded;
    return call->room + call->used - padded;
  }
  Spill* spill = malloc(sizeof(Spill) + padded);
  if (spill == NULL) {
    Throw(call, "java/lang/OutOfMemoryError", "no native memory for a copy of an argument");
    return NULL;
  }
  spill->next = call->spills;
  call->spills = spill;
  return spill->room;
}

StubCall* OpenCall(StubCall* call, JNIEnv* env) {
  memset(call, 0, offsetof(StubCall, room));
  call->env = env;
  return call;
}

bool BeginCall(StubCall* call) {
  JNIEnv* env = call->env;
  for (Loan* loan = call->loans; loan != NULL && !call->failed; loan = loan->next) {
    has_loans = true;
    loan->start = (*env)->GetPrimitiveArrayCritical(env, loan->array, NULL);
    call->failed = loan->start == NULL;
    if (!call->failed) *loan->data = (char*)loan->start + loan->offset;
  }
  return !call->failed;
}

static void CopyItemsBack(JNIEnv* env, const CopyBack* copy) {
  switch (copy->kind) {
    case kBooleans:
      (*env)->SetBooleanArrayRegion(env, copy->array, 0, copy->count, copy->items);
      break;
    case kBytes:
      (*env)->SetByteArrayRegion(env, copy->array, 0, copy->count, copy->items);
      break;
    case kInts:
      (*env)->SetIntArrayRegion(env, copy->array, 0, copy->count, copy->items);
      break;
    case kFloats:
      (*env)->SetFloatArrayRegion(env, copy->array, 0, copy->count, copy->items);
      break;
    case kDoubles:
      (*env)->SetDoubleArrayRegion(env, copy->array, 0, copy->count, copy->items);
      break;
    case kPorts:
      for (jsize i = 0; i < copy->count; ++i) {
        const TF_Output* port = (const TF_Output*)copy->items + i;
        const jlong pair[] = {(jlong)(intptr_t)port->oper, port->index};
        (*env)->SetLongArrayRegion(env, copy->array, 2 * i, 2, pair);
      }
      break;
    default:
      (*env)->SetLongArrayRegion(env, copy->array, 0, copy->count, copy->items);
  }
}

bool EndCall(StubCall* call) {
  JNIEnv* env = call->env;
  for (Loan* loan = call->loans; loan != NULL && loan->start != NULL; loan = loan->next) {
    (*env)->ReleasePrimitiveArrayCritical(env, loan->array, loan->start, 0);
  }
  if (call->loans != NULL) has_loans = false;
  for (CopyBack* copy = call->copies_back; copy != NULL && !call->failed; copy = copy->next) {
    CopyItemsBack(env, copy);
  }
  while (call->spills != NULL) {
    Spill* spill = call->spills;
    call->spills = spill->next;
    free(spill);
  }
  return !call->failed;
}

char* CopyText(StubCall* call, jbyteArray utf8) {
  if (call->failed || utf8 == NULL) return NULL;
  JNIEnv* env = call->env;
  const jsize length = (*env)->GetArrayLength(env, utf8);
  char* text = Allocate(call, (size_t)length + 1);
  if (text == NULL) return NULL;
  (*env)->GetByteArrayRegion(env, utf8, 0, length, (jbyte*)text);
  text[length] = '\0';
  return text;
}

static void CopyItems(StubCall* call, jarray array, ItemKind kind, jsize count, void* items) {
  JNIEnv* env = call->env;
  switch (kind) {
    case kBooleans:
      (*env)->GetBooleanArrayRegion(env, array, 0, count, items);
      break;
    case kBytes:
      (*env)->GetByteArrayRegion(env, array, 0, count, items);
      break;
    case kInts:
      (*env)->GetIntArrayRegion(env, array, 0, count, items);
      break;
    case kLongs:
      (*env)->GetLongArrayRegion(env, array, 0, count, items);
      break;
    case kFloats:
      (*env)->GetFloatArrayRegion(env, array, 0, count, items);
      break;
    case kDoubles:
      (*env)->GetDoubleArrayRegion(env, array, 0, count, items);
      break;
    case kPorts:
      for (jsize i = 0; i < count; ++i) {
        jlong pair[2];
        (*env)->GetLongArrayRegion(env, array, 2 * i, 2, pair);
        ((TF_Output*)items)[i] = (TF_Output){(TF_Operation*)(intptr_t)pair[0], (int)pair[1]};
      }
      break;
    case kTexts:
      for (jsize i = 0; i < count && !call->failed; ++i) {
        jobject text = (*env)->GetObjectArrayElement(env, array, i);
        ((char**)items)[i] = CopyText(call, text);
        (*env)->DeleteLocalRef(env, text);
      }
      break;
  }
}

void* CopyArray(StubCall* call, const char* what, jarray array, ItemKind kind, jlong count,
                bool copy_back) {
  static const size_t kItemSizes[] = {1, 1, 4, 8, 4, 8, sizeof(TF_Output), sizeof(char*)};
  if (call->failed || array == NULL) return NULL;
  /* A negative count is the function's to interpret or refuse. */
  if (count < 0) count = 0;
  const jsize length = (*call->env)->GetArrayLength(call->env, array);
  const int width = kind == kPorts ? 2 : 1;
  if (count > length / width) {
    char message[200];
    (void)snprintf(message, sizeof(message), "%s has length %d, but the call needs %lld", what,
                   (int)length, (long long)count * width);
    Throw(call, "java/lang/IllegalArgumentException", message);
    return NULL;
  }
  void* items = Allocate(call, (size_t)count * kItemSizes[kind]);
  if (items == NULL) return NULL;
  CopyItems(call, array, kind, (jsize)count, items);
  CopyBack* copy = copy_back ? Allocate(call, sizeof(CopyBack)) : NULL;
  if (copy != NULL) {
    *copy = (CopyBack){call->copies_back, array, kind, (jsize)count, items};
    call->copies_back = copy;
  }
  return items;
}

void CopyPort(StubCall* call, const char* what, jlongArray pair, void* port) {
  if (!call->failed && pair == NULL) Throw(call, "java/lang/NullPointerException", what);
  const void* copy = CopyArray(call, what, pair, kPorts, 1, false);
  if (copy != NULL) memcpy(port, copy, sizeof(TF_Output));
}

/* Copies one of `lists`, and gives its length, or -1 for null. */
static jsize CopyList(StubCall* call, jobjectArray lists, jsize index, ItemKind kind,
                      void** items) {
  JNIEnv* env = call->env;
  jarray list = (*env)->GetObjectArrayElement(env, lists, index);
  const jsize length = list == NULL ? -1 : (*env)->GetArrayLength(env, list);
  *items = CopyArray(call, "a list", list, kind, length, false);
  (*env)->DeleteLocalRef(env, list);
  return length;
}

static jsize CountLists(StubCall* call, jobjectArray lists) {
  return call->failed || lists == NULL ? 0 : (*call->env)->GetArrayLength(call->env, lists);
}

int CopyByteLists(StubCall* call, jobjectArray lists, void*** items, size_t** lengths) {
  const jsize count = CountLists(call, lists);
  *items = (void**)Allocate(call, count * sizeof(void*));
  *lengths = Allocate(call, count * sizeof(size_t));
  for (jsize i = 0; i < count && !call->failed; ++i) {
    const jsize length = CopyList(call, lists, i, kBytes, *items + i);
    if (length < 0) Throw(call, "java/lang/NullPointerException", "a list of strings holds null");
    (*lengths)[i] = length;
  }
  return count;
}

int CopyShapes(StubCall* call, jobjectArray shapes, int64_t*** dims, int** ranks) {
  const jsize count = CountLists(call, shapes);
  *dims = (int64_t**)Allocate(call, count * sizeof(int64_t*));
  *ranks = Allocate(call, count * sizeof(int));
  for (jsize i = 0; i < count && !call->failed; ++i) {
    (*ranks)[i] = CopyList(call, shapes, i, kLongs, (void**)*dims + i);
  }
  return count;
}

size_t LendBytes(StubCall* call, jobject bytes, void** data) {
  if (call->failed || bytes == NULL) return 0;
  JNIEnv* env = call->env;
  const jlong offset = (*env)->GetLongField(env, bytes, bytes_offset);
  const jlong size = (*env)->GetLongField(env, bytes, bytes_size);
  jarray array = (*env)->GetObjectField(env, bytes, bytes_array);
  if (size == 0) {
    *data = call->room;
  } else if (array == NULL) {
    jobject direct = (*env)->GetObjectField(env, bytes, bytes_direct);
    *data = (char*)(*env)->GetDirectBufferAddress(env, direct) + offset;
  } else {
    Loan* loan = Allocate(call, sizeof(Loan));
    if (loan == NULL) return 0;
    *loan = (Loan){call->loans, array, offset, data, NULL};
    call->loans = loan;
  }
  return (size_t)size;
}

jbyteArray NewText(JNIEnv* env, const char* text) {
  if (text == NULL) return NULL;
  const jsize length = (jsize)strlen(text);
  jbyteArray utf8 = (*env)->NewByteArray(env, length);
  if (utf8 != NULL) (*env)->SetByteArrayRegion(env, utf8, 0, length, (const jbyte*)text);
  return utf8;
}

jlongArray NewPort(JNIEnv* env, TF_Operation* operation, int index) {
  const jlong pair[] = {(jlong)(intptr_t)operation, index};
  jlongArray port = (*env)->NewLongArray(env, 2);
  if (port != NULL) (*env)->SetLongArrayRegion(env, port, 0, 2, pair);
  return port;
}

/* Null if the JVM is gone. A thread that had to be attached must be detached afterwards. */
static JNIEnv* Enter(bool* attached) {
  JNIEnv* env = NULL;
  *attached = (*vm)->GetEnv(vm, (void**)&env, JNI_VERSION_1_8) == JNI_EDETACHED &&
              (*vm)->AttachCurrentThreadAsDaemon(vm, (void**)&env, NULL) == JNI_OK;
  return env;
}

static void Dispatch(void* dispatcher, Capstan_Invocation* invocation, TF_Status* status) {
  bool attached = false;
  JNIEnv* env = Enter(&attached);
  if (env == NULL) {
    TF_SetStatus(status, TF_UNAVAILABLE, "a Java callback cannot run: the JVM is shutting down");
    return;
  }
  (*env)->CallVoidMethod(env, dispatcher, dispatcher_dispatch, (jlong)(intptr_t)invocation,
                         (jlong)(intptr_t)status);
  /* The dispatcher catches everything, unless it has no room left to do so. */
  if ((*env)->ExceptionCheck(env)) {
    (*env)->ExceptionClear(env);
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "a Java callback ran out of stack or heap");
  }
  if (attached) (*vm)->DetachCurrentThread(vm);
}

static void DispatchLog(void* dispatcher, Capstan_LogLevel level, const char* message) {
  bool attached = false;
  JNIEnv* env = Enter(&attached);
  if (env == NULL) return;
  jbyteArray text = NewText(env, message);
  if (text != NULL) (*env)->CallVoidMethod(env, dispatcher, log_dispatch, (jint)level, text);
  /* A note that cannot be delivered must not fail the call that caused it. */
  (*env)->ExceptionClear(env);
  (*env)->DeleteLocalRef(env, text);
  if (attached) (*vm)->DetachCurrentThread(vm);
}

static void Release(void* dispatcher) {
  bool attached = false;
  JNIEnv* env = Enter(&attached);
  if (env != NULL) (*env)->DeleteGlobalRef(env, dispatcher);
  if (attached) (*vm)->DetachCurrentThread(vm);
}

Capstan_Callback* NewDispatchedCallback(JNIEnv* env, jobject dispatcher) {
  jobject payload = (*env)->NewGlobalRef(env, dispatcher);
  return payload == NULL ? NULL : Capstan_NewCallback(Dispatch, payload, Release);
}

void SetDispatchedLog(JNIEnv* env, jobject dispatcher) {
  jobject payload = dispatcher == NULL ? NULL : (*env)->NewGlobalRef(env, dispatcher);
  if (payload == NULL) {
    Capstan_SetLogCallback(NULL, NULL, NULL);
  } else {
    Capstan_SetLogCallback(DispatchLog, payload, Release);
  }
}

jobject ViewMemory(JNIEnv* env, void* address, int64_t size) {
  return (*env)->NewDirectByteBuffer(env, address, size);
}
