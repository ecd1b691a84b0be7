using System.Runtime.InteropServices;

namespace Capstan.Interop;

/// <summary>One output of a graph node.</summary>
/// <param name="Operation">The node, a <c>TF_Operation*</c>.</param>
/// <param name="Index">Which of its outputs.</param>
[StructLayout(LayoutKind.Sequential)]
internal readonly record struct TF_Output(nint Operation, int Index);

/// <summary>One input of a graph node.</summary>
/// <param name="Operation">The node, a <c>TF_Operation*</c>.</param>
/// <param name="Index">Which of its inputs.</param>
[StructLayout(LayoutKind.Sequential)]
internal readonly record struct TF_Input(nint Operation, int Index);

/// <summary>Bytes in native memory.</summary>
/// <param name="Data">Their address.</param>
/// <param name="Length">Their number.</param>
/// <param name="Deallocator">The function that frees them, or zero.</param>
[StructLayout(LayoutKind.Sequential)]
internal readonly record struct TF_Buffer(nint Data, nuint Length, nint Deallocator);
