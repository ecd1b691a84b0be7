/* The part of jni.h that a JDK supplies for its own platform, here for every 64-bit target. */
#ifndef CAPSTAN_JAVA_JNI_MD_H_
#define CAPSTAN_JAVA_JNI_MD_H_

#include <stdint.h>

#ifdef _WIN32
#define JNIEXPORT __declspec(dllexport)
#else
#define JNIEXPORT __attribute__((visibility("default")))
#endif
#define JNIIMPORT
#define JNICALL

typedef int8_t jbyte;
typedef int32_t jint;
typedef int64_t jlong;

#endif /* CAPSTAN_JAVA_JNI_MD_H_ */
