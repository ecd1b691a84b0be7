using System.Diagnostics.CodeAnalysis;
using System.Runtime.InteropServices;

namespace Capstan.Tests;

/// <summary>Declares the tape's functions as an existing binding does, with none of this one's help.</summary>
[SuppressMessage("Globalization", "CA2101", Justification = "Existing bindings pass names as ANSI strings.")]
public sealed class DllImportTests : TestBase
{
    private const string Library = "libcapstan";
    private const int Float = 1;

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    private delegate void SetOpAttrs(IntPtr op);

    [Fact]
    public void PlainDeclarationsRunOpsWithAttributesAndTakeGradients()
    {
        var status = TF_NewStatus();
        var options = TFE_NewContextOptions();
        var context = TFE_NewContext(options, status);
        var handles = new List<IntPtr>();
        IntPtr Checked(IntPtr handle)
        {
            Assert.True(TF_GetCode(status) == 0, Marshal.PtrToStringUTF8(TF_Message(status)));
            handles.Add(handle);
            return handle;
        }

        IntPtr Execute(string name, SetOpAttrs? attrs, params IntPtr[] inputs) =>
            Checked(TFE_FastPathExecute(context, "", name, null, inputs, inputs.Length, attrs, status));

        var x = Checked(NewRow([1, 2], status));
        var w = Execute("VarHandleOp", op =>
        {
            TFE_OpSetAttrType(op, "dtype", Float);
            TFE_OpSetAttrShape(op, "shape", [1, 2], 2, status);
        });
        Execute("AssignVariableOp", null, w, Checked(NewRow([3, 4], status)));

        var tape = TFE_TapeSetNew(persistent: false, watchAccessedVariables: true);
        TFE_TapeWatch(tape, x);
        TFE_TapeVariableAccessed(w);
        var read = Execute("ReadVariableOp", op => TFE_OpSetAttrType(op, "dtype", Float), w);
        var y = Execute("MatMul", op => TFE_OpSetAttrBool(op, "transpose_b", true), x, read);
        TFE_TapeSetRemove(tape);

        Assert.Equal([11], Values(y, status));
        Assert.Equal([3, 4], Values(Checked(TFE_TapeGradient(tape, [y], 1, [x, w], 2, status)), status));
        Assert.Equal([1, 2], Values(Checked(TFE_TapeGradientAt(tape, 1, status)), status));

        TFE_DeleteContext(context);
        TFE_DeleteContextOptions(options);
        TFE_DeleteTape(tape);
        handles.ForEach(TFE_DeleteTensorHandle);
        TF_DeleteStatus(status);
    }

    private static IntPtr NewRow(float[] values, IntPtr status)
    {
        var tensor = TF_AllocateTensor(Float, [1, values.Length], 2, (UIntPtr)(values.Length * sizeof(float)));
        Marshal.Copy(values, 0, TF_TensorData(tensor), values.Length);
        var handle = TFE_NewTensorHandle(tensor, status);
        TF_DeleteTensor(tensor);
        return handle;
    }

    private static float[] Values(IntPtr handle, IntPtr status)
    {
        var tensor = TFE_TensorHandleResolve(handle, status);
        var values = new float[TF_TensorElementCount(tensor)];
        Marshal.Copy(TF_TensorData(tensor), values, 0, values.Length);
        TF_DeleteTensor(tensor);
        return values;
    }

    [DllImport(Library)]
    private static extern IntPtr TF_NewStatus();

    [DllImport(Library)]
    private static extern void TF_DeleteStatus(IntPtr status);

    [DllImport(Library)]
    private static extern int TF_GetCode(IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TF_Message(IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TF_AllocateTensor(int dtype, long[] dims, int rank, UIntPtr length);

    [DllImport(Library)]
    private static extern IntPtr TF_TensorData(IntPtr tensor);

    [DllImport(Library)]
    private static extern long TF_TensorElementCount(IntPtr tensor);

    [DllImport(Library)]
    private static extern void TF_DeleteTensor(IntPtr tensor);

    [DllImport(Library)]
    private static extern IntPtr TFE_NewContextOptions();

    [DllImport(Library)]
    private static extern void TFE_DeleteContextOptions(IntPtr options);

    [DllImport(Library)]
    private static extern IntPtr TFE_NewContext(IntPtr options, IntPtr status);

    [DllImport(Library)]
    private static extern void TFE_DeleteContext(IntPtr context);

    [DllImport(Library)]
    private static extern IntPtr TFE_NewTensorHandle(IntPtr tensor, IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TFE_TensorHandleResolve(IntPtr handle, IntPtr status);

    [DllImport(Library)]
    private static extern void TFE_DeleteTensorHandle(IntPtr handle);

    [DllImport(Library)]
    private static extern void TFE_OpSetAttrType(IntPtr op, string name, int value);

    [DllImport(Library)]
    private static extern void TFE_OpSetAttrBool(IntPtr op, string name, bool value);

    [DllImport(Library)]
    private static extern void TFE_OpSetAttrShape(IntPtr op, string name, long[] dims, int rank, IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TFE_FastPathExecute(
        IntPtr context, string deviceName, string opName, string? name, IntPtr[] inputs, int inputCount,
        SetOpAttrs? setAttrs, IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TFE_TapeSetNew(bool persistent, bool watchAccessedVariables);

    [DllImport(Library)]
    private static extern void TFE_TapeSetRemove(IntPtr tape);

    [DllImport(Library)]
    private static extern void TFE_DeleteTape(IntPtr tape);

    [DllImport(Library)]
    private static extern void TFE_TapeWatch(IntPtr tape, IntPtr tensor);

    [DllImport(Library)]
    private static extern void TFE_TapeVariableAccessed(IntPtr variable);

    [DllImport(Library)]
    private static extern IntPtr TFE_TapeGradient(
        IntPtr tape, IntPtr[] targets, int targetCount, IntPtr[] sources, int sourceCount, IntPtr status);

    [DllImport(Library)]
    private static extern IntPtr TFE_TapeGradientAt(IntPtr tape, int index, IntPtr status);
}
