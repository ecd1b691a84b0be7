#include "upcalls.h"

#include "capstan/cancellation.h"
#include "capstan/runtime.h"
#include "stub_support.h"

static JavaVM* vm;
static jclass thread_class;
static jmethodID thread_current, thread_is_interrupted, dispatch, dispatch_log, release;

static unsigned char IsInterrupted(void) {
  JNIEnv* env = NULL;
  if (HasLoans() || (*vm)->GetEnv(vm, (void**)&env, JNI_VERSION_1_8) != JNI_OK) return 0;
  jobject thread = (*env)->CallStaticObjectMethod(env, thread_class, thread_current);
  const bool interrupted =
      !(*env)->ExceptionCheck(env) && (*env)->CallBooleanMethod(env, thread, thread_is_interrupted);
  /* It fails only for lack of stack, and the next poll may have more. */
  (*env)->ExceptionClear(env);
  (*env)->DeleteLocalRef(env, thread);
  return interrupted;
}

/* Both give NULL if an exception is pending. */
static jclass FindType(JNIEnv* env, const char* name) {
  return (*env)->ExceptionCheck(env) ? NULL : (*env)->FindClass(env, name);
}

static jmethodID FindMethod(JNIEnv* env, const char* type, const char* name, const char* form) {
  jclass found = FindType(env, type);
  return found == NULL ? NULL : (*env)->GetMethodID(env, found, name, form);
}

void PrepareUpcalls(JNIEnv* env) {
  if (vm != NULL) return;
  dispatch = FindMethod(env, "java/util/function/LongBinaryOperator", "applyAsLong", "(JJ)J");
  dispatch_log =
      FindMethod(env, "java/util/function/ObjIntConsumer", "accept", "(Ljava/lang/Object;I)V");
  release = FindMethod(env, "java/lang/Runnable", "run", "()V");
  thread_is_interrupted = FindMethod(env, "java/lang/Thread", "isInterrupted", "()Z");
  jclass thread = FindType(env, "java/lang/Thread");
  if (thread == NULL) return;
  thread_class = (*env)->NewGlobalRef(env, thread);
  thread_current = (*env)->GetStaticMethodID(env, thread, "currentThread", "()Ljava/lang/Thread;");
  if ((*env)->GetJavaVM(env, &vm) == JNI_OK) Capstan_SetInterruptCheck(IsInterrupted);
}

/* `env` is NULL if the JVM is gone, and `target` also if the dispatcher's class loader is. */
typedef struct Upcall {
  JNIEnv* env;
  jobject target;
  bool attached;
} Upcall;

static Upcall Enter(jweak dispatcher) {
  Upcall call = {NULL, NULL, false};
  call.attached = (*vm)->GetEnv(vm, (void**)&call.env, JNI_VERSION_1_8) == JNI_EDETACHED &&
                  (*vm)->AttachCurrentThreadAsDaemon(vm, (void**)&call.env, NULL) == JNI_OK;
  if (call.env != NULL) call.target = (*call.env)->NewLocalRef(call.env, dispatcher);
  return call;
}

/* Returns whether the call threw. */
static bool Leave(Upcall call) {
  JNIEnv* env = call.env;
  if (env == NULL) return false;
  const bool threw = (*env)->ExceptionCheck(env);
  if (threw) (*env)->ExceptionClear(env);
  (*env)->DeleteLocalRef(env, call.target);
  if (call.attached) (*vm)->DetachCurrentThread(vm);
  return threw;
}

static void Dispatch(void* dispatcher, Capstan_Invocation* invocation, TF_Status* status) {
  const Upcall call = Enter(dispatcher);
  JNIEnv* env = call.env;
  if (call.target == NULL) {
    TF_SetStatus(status, TF_UNAVAILABLE,
                 "a Java callback cannot run: the JVM is shutting down, or its class is unloaded");
  } else {
    (*env)->CallLongMethod(env, call.target, dispatch, (jlong)(intptr_t)invocation,
                           (jlong)(intptr_t)status);
  }
  /* The dispatcher catches everything, unless it has no room left to do so. */
  if (Leave(call)) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "a Java callback ran out of stack or heap");
  }
}

/* A note that cannot be delivered must not fail the call that caused it. */
static void DispatchLog(void* dispatcher, Capstan_LogLevel level, const char* message) {
  const Upcall call = Enter(dispatcher);
  JNIEnv* env = call.env;
  jbyteArray text = call.target == NULL ? NULL : NewText(env, message);
  if (text != NULL) {
    (*env)->CallVoidMethod(env, call.target, dispatch_log, text, (jint)level);
    (*env)->DeleteLocalRef(env, text);
  }
  Leave(call);
}

static void Release(void* dispatcher) {
  const Upcall call = Enter(dispatcher);
  JNIEnv* env = call.env;
  if (env != NULL) (*env)->DeleteWeakGlobalRef(env, dispatcher);
  if (call.target != NULL) (*env)->CallVoidMethod(env, call.target, release);
  Leave(call);
}

Capstan_Callback* NewDispatchedCallback(JNIEnv* env, jobject dispatcher) {
  jweak payload = (*env)->NewWeakGlobalRef(env, dispatcher);
  return payload == NULL ? NULL : Capstan_NewCallback(Dispatch, payload, Release);
}

void SetDispatchedLog(JNIEnv* env, jobject dispatcher) {
  jweak payload = dispatcher == NULL ? NULL : (*env)->NewWeakGlobalRef(env, dispatcher);
  if (payload == NULL) {
    Capstan_SetLogCallback(NULL, NULL, NULL);
  } else {
    Capstan_SetLogCallback(DispatchLog, payload, Release);
  }
}
