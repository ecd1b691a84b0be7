#include "stub_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* Whether the thread is in a call that was lent a heap array, and so may not call the JVM. */
static _Thread_local bool has_loans;

bool HasLoans(void) { return has_loans; }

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

void LendBytes(StubCall* call, jobject base, jlong offset, jlong size, void** data) {
  if (call->failed || base == NULL) return;
  if (size == 0) {
    *data = call->room;
  } else if (offset < 0) {
    *data = (char*)(*call->env)->GetDirectBufferAddress(call->env, base) + ~offset;
  } else {
    Loan* loan = Allocate(call, sizeof(Loan));
    if (loan == NULL) return;
    *loan = (Loan){call->loans, base, offset, data, NULL};
    call->loans = loan;
  }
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

jobject ViewMemory(JNIEnv* env, void* address, int64_t size) {
  return (*env)->NewDirectByteBuffer(env, address, size);
}
