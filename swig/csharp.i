/* C#: pointers are plain handles, arrays are pinned spans, and nothing is marshalled. */

%module NativeMethods

#pragma SWIG nowarn=SWIGWARN_PARSE_KEYWORD

/* These structs are declared in C#, with the same layout. */
%rename("$ignore", %$isclass) "";

%pragma(csharp) moduleclassmodifiers="internal static unsafe partial class"
%pragma(csharp) imclassclassmodifiers="internal static unsafe partial class"
%pragma(csharp) moduleimports=%{
#nullable enable annotations
%}
%typemap(csclassmodifiers) enum SWIGTYPE "internal enum"

/* A type with the same bits on both sides. */
%define PLAIN(TYPE, C_TYPE, CS_TYPE)
%typemap(ctype) TYPE "C_TYPE"
%typemap(imtype) TYPE "CS_TYPE"
%typemap(cstype) TYPE "CS_TYPE"
%typemap(in) TYPE "$1 = ($1_ltype)$input;"
%typemap(out) TYPE "$result = (C_TYPE)$1;"
%typemap(csin) TYPE "$csinput"
%typemap(csout) TYPE { return $imcall; }
%enddef

PLAIN(int64_t, int64_t, long)
PLAIN(uint64_t, uint64_t, ulong)
PLAIN(size_t, size_t, nuint)
PLAIN(uintptr_t, uintptr_t, nint)
PLAIN(SWIGTYPE *, void*, nint)
PLAIN(Capstan_ReleaseFn, void*, %arg(delegate* unmanaged<nint, void>))
PLAIN(Capstan_CallbackFn, void*, %arg(delegate* unmanaged<nint, nint, nint, void>))
PLAIN(Capstan_LogFn, void*, %arg(delegate* unmanaged<nint, Capstan_LogLevel, nint, void>))

%define BY_VALUE(TYPE)
PLAIN(TYPE, TYPE, TYPE)
%typemap(in) TYPE "$1 = $input;"
%typemap(out, null="{0}") TYPE "$result = $1;"
%enddef

BY_VALUE(TF_Input)
BY_VALUE(TF_Output)

/* The API uses `unsigned char` only for truth values. */
%typemap(ctype) bool, unsigned char "unsigned char"
%typemap(imtype) bool, unsigned char "byte"
%typemap(cstype) bool, unsigned char "bool"
%typemap(csin) bool, unsigned char "$csinput ? (byte)1 : (byte)0"
%typemap(csout) bool, unsigned char { return $imcall != 0; }

/* An array, pinned for the call. An empty span arrives as NULL. */
%define PINNED(TYPE, SPAN, ELEMENT)
%typemap(ctype) TYPE "void*"
%typemap(imtype) TYPE "void*"
%typemap(cstype) TYPE "global::System.SPAN<ELEMENT>"
%typemap(in) TYPE "$1 = ($1_ltype)$input;"
%typemap(csin, pre="    fixed (void* $csinput_pinned = $csinput) {", terminator="    }") TYPE
  "$csinput_pinned"
%enddef

%define ARRAYS_OF(TYPE, ELEMENT)
PINNED(TYPE *, Span, ELEMENT)
PINNED(const TYPE *, ReadOnlySpan, ELEMENT)
%enddef

ARRAYS_OF(unsigned char, bool)
ARRAYS_OF(int, int)
ARRAYS_OF(int64_t, long)
ARRAYS_OF(size_t, nuint)
ARRAYS_OF(float, float)
ARRAYS_OF(double, double)
ARRAYS_OF(TF_DataType, TF_DataType)
ARRAYS_OF(TF_Input, TF_Input)
ARRAYS_OF(TF_Output, TF_Output)
PINNED(SWIGTYPE **, Span, nint)
PINNED(SWIGTYPE *const *, ReadOnlySpan, nint)
PINNED(const void *, ReadOnlySpan, byte)

/* Text that comes with a length, and so may hold any bytes. */
PINNED(const char* data, ReadOnlySpan, byte)
PINNED(const char* serialized_function_def, ReadOnlySpan, byte)
PINNED(const char* value, ReadOnlySpan, byte)

/* Any other text is UTF-8 with a terminator. */
%typemap(ctype) const char* "const char*"
%typemap(imtype, out="nint") const char* "void*"
%typemap(cstype) const char* "string?"
%typemap(in) const char* "$1 = ($1_ltype)$input;"
%typemap(out) const char* "$result = $1;"
%typemap(csin, pre="    fixed (void* $csinput_pinned = Utf8.Terminated($csinput)) {",
         terminator="    }") const char* "$csinput_pinned"
%typemap(csout) const char* {
    return global::System.Runtime.InteropServices.Marshal.PtrToStringUTF8($imcall);
  }
