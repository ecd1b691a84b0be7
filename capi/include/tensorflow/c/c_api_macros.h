/* Marks the functions that the library exports. */
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#if defined(CAPSTAN_BUILDING_DLL)
#define TF_CAPI_EXPORT __declspec(dllexport)
#elif defined(SWIG) || defined(_WIN32) || !defined(__GNUC__)
#define TF_CAPI_EXPORT
#else
#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#endif

#endif /* TENSORFLOW_C_C_API_MACROS_H_ */
