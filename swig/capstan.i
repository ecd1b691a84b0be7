/* The C API as stubs, which are internal to the bindings. Each language's file declares the module
 * and maps the types. */

#define TF_CAPI_EXPORT
%ignore CAPSTAN_OPEN;

/* These would each need typemaps or array counts of their own, and neither binding calls them. */
%define UNWRAPPED(PATTERN)
%rename("$ignore", regextarget=1) PATTERN;
%enddef
UNWRAPPED("^TF_(New|Finish|Abort)While$")
UNWRAPPED("^TF_(WhileParams|AttrMetadata|TString|GetBuffer|GetOpList|TryEvaluateConstant)$")
UNWRAPPED("^TF_(String[A-Z]|AddGradients|LoadSessionFromSavedModel|ImportGraphDefResults[A-Z])")
UNWRAPPED("^TF_Graph(ToFunction|GetFunctions)")
UNWRAPPED("^TF_Operation(GetAttr(?!ValueProto)|GetControl|OutputConsumers)")
UNWRAPPED("^TFE_(|FastPath|Quick)Execute$")
UNWRAPPED("^TFE_(TapeGradient|Op(Name)?GetAttrType|OpSetAttrFunctionList)")

#if defined(SWIGCSHARP)
%include "csharp.i"
#elif defined(SWIGJAVA)
%include "java.i"
#endif

/* The build writes this list of every public header. */
%include "public_headers.i"
