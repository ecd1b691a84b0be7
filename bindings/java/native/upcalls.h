/* Calls from the library into Java. Every class loader of the JVM shares this code, so it knows
 * only the JDK's classes, and holds other objects weakly. */
#ifndef CAPSTAN_JAVA_UPCALLS_H_
#define CAPSTAN_JAVA_UPCALLS_H_

#include <jni.h>

#include "capstan/callback.h"

/* Comes before the others. Calls of it must not overlap, and only the first does anything. */
void PrepareUpcalls(JNIEnv* env);

/* The dispatchers are those of capstan.interop.Callbacks. */
Capstan_Callback* NewDispatchedCallback(JNIEnv* env, jobject dispatcher);
void SetDispatchedLog(JNIEnv* env, jobject dispatcher);

#endif /* CAPSTAN_JAVA_UPCALLS_H_ */
