namespace Capstan.Parity;

internal static class DebuggingPrograms
{
    public static void SummariesAndPlaces()
    {
        using var model = new Sequential(new Dense(3), new BatchNormalization());
        Show(model.Summary(new TensorSpec(DataType.Float32, [-1, 2])));
        using var traced = new TracedFunction(inputs => [(model.Call(inputs[0]) - 1).Log()]);
        using var check = NanCheck.Use();
        Refuse(
            () => model.Call(Tensor.Zeros([1, 5])),
            () => traced.Call(Tensor.Zeros([1, 5])),
            () => traced.Call(Tensor.Zeros([1, 2])));
    }
}
