namespace Capstan.Tests;

/// <summary>Sparse and ragged tensors, alone and in a model's signatures.</summary>
public sealed class SparseTests : TestBase
{
    [Theory]
    [InlineData("tf1_sparse")]
    [InlineData("tf2_sparse")]
    public void Scenario23ASignatureTakesAndGivesSparseAndRaggedValuesByName(string name)
    {
        using var original = Load(name);
        original.Save(TempPath("again"));
        using var saved = SavedModel.Load(TempPath("again"));
        foreach (var model in new[] { original, saved })
        {
            var sums = model.Signatures["sums"];
            Assert.Equal(["terms.indices", "terms.values", "terms.dense_shape"], sums.InputNames);
            Near([1, 2], (Tensor)sums.Invoke(("terms", Terms()))["sums"]);
            Near([2, 0, 1], (Tensor)model.Signatures["lengths"].Invoke(("rows", Rows()))["lengths"]);
            AssertServes(model.Signatures["serve"]);
        }
    }

    [Fact]
    public void AFunctionTakesThemTooAndPartsGoByPositionOrByTensorFlowsKeys()
    {
        using var model = Load("tf2_sparse");
        AssertServes(model.Functions["serve"]);
        var terms = Terms();
        var sums = model.Signatures["sums"];
        Near([1, 2], sums.Call(terms.Indices, terms.Values, terms.DenseShape)[0]);
        var keyed = sums.CallByName(("terms_2", terms.DenseShape), ("terms", terms.Indices), ("terms_1", terms.Values));
        Near([1, 2], keyed["sums"]);
    }

    [Fact]
    public void ANewModelKeepsTheValuesOfOneThatItCalls()
    {
        using var loaded = Load("tf1_sparse");
        var serve = loaded.Signatures["serve"];
        using var wrapper = new TracedFunction(x => serve.Call([.. x]), signature: [.. serve.InputSpecs]);
        using var model = new SavedModel();
        model.AddFunction("serve", wrapper, serve.InputNames, serve.OutputNames);
        model.Save(TempPath("wrapped"));
        using var saved = SavedModel.Load(TempPath("wrapped"));
        Assert.Equal(serve.InputNames, saved.Signatures["serve"].InputNames);
        AssertServes(saved.Signatures["serve"]);
        AssertServes(saved.Functions["serve"]);
    }

    [Theory]
    [InlineData("tf1_sparse")]
    [InlineData("tf2_sparse")]
    public void AGradientReachesTheValuesAndAValueOfAnotherKindOrShapeIsRefused(string name)
    {
        using var model = Load(name);
        var sums = model.Signatures["sums"];
        var terms = Terms();
        using (var tape = new GradientTape())
        {
            tape.Watch(terms.Values);
            Near([2, 4], tape.Gradient(((Tensor)sums.Invoke(("terms", terms))["sums"]).Square(), terms.Values));
        }

        var narrow = SparseTensor.FromDense(Tensor.Ones([2, 4]));
        Refused(() => sums.Invoke(("terms", narrow)), "terms.dense_shape = [?,5]", "terms.dense_shape = [2,4]");
        Refused(() => sums.Invoke(("terms", Rows())), "terms.indices", "terms.row_splits_0");
        Refused(() => sums.Invoke(("terms", terms.ToDense())), "terms.indices");
    }

    [Fact]
    public void TheyConvertToEachOtherAndToDense()
    {
        var unsorted = SparseTensor.From(new long[,] { { 1, 0 }, { 0, 1 } }, [3, 4], [2, 2]);
        Assert.Equal([-1, 4, 3, -1], unsorted.ToDense(-1).ToArray<int>());
        Assert.Equal([0, 1, 1, 0], SparseTensor.FromDense(unsorted.ToDense()).Indices.ToArray<long>());
        Assert.Equal(["", "a"], SparseTensor.FromStrings(new long[,] { { 1 } }, ["a"], [2]).ToDense().ToStrings());
        Near([1, 2, 9, 9, 3, 9], Rows().ToDense(9));
        Assert.Equal([3, 2], Rows().ToSparse().DenseShape.ToArray<long>());
        Assert.Equal(["a", "", "b", "c"], RaggedTensor.FromStrings([["a"], ["b", "c"]]).ToDense().ToStrings());
        var nested = new RaggedTensor(Rows().Values, Tensor.From([0L, 1, 3]), Rows().RowSplits[0]);
        Near([1, 2, 0, 0, 0, 0, 3, 0], nested.ToDense());
        nested.Dispose();
        Assert.True(nested.Values.IsDisposed && nested.RowSplits[1].IsDisposed);
    }

    [Fact]
    public void PartsThatDoNotFitAreRefusedAtOnce()
    {
        Refused(() => SparseTensor.From(new long[,] { { 0, 5 } }, [1f], [2, 5]), "[0,5]", "out of range");
        Refused(() => SparseTensor.From(new long[,] { { 0, 1 } }, [1f, 2f], [2, 5]), "int64[1,2]", "float32[2]");
        Refused(() => RaggedTensor.FromRowLengths(Tensor.Ones([3]), Tensor.From([1, 1])), "from 0 to 3");
        Refused(() => RaggedTensor.FromRowLengths(Tensor.Ones([3]), Tensor.From([4, -1])), "below the one before");
    }

    [Fact]
    public void AnOpsMethodTellsItsListsApart()
    {
        var words = SparseTensor.FromStrings(new long[,] { { 0, 0 } }, ["a"], [1, 1]);
        var ids = Tensor.From(new long[,] { { 7 } });
        var crossed = Ops.SparseCrossV2(
            [words.Indices], [words.Values], [words.DenseShape], [ids, ids], Tensor.Scalar("+"));
        Assert.Equal(["a+7+7"], crossed.OutputValues.ToStrings());
    }

    private static SavedModel Load(string name) => SavedModel.Load(ModelPath($"../saving/{name}"));

    private static SparseTensor Terms() => SparseTensor.From(new long[,] { { 0, 3 }, { 1, 0 } }, [1f, 2f], [2, 5]);

    private static RaggedTensor Rows() => RaggedTensor.From<float>([[1, 2], [], [3]]);

    private static void AssertServes(ModelFunction serve)
    {
        var results = serve.Invoke(("rows", Rows()), ("terms", Terms()));
        Assert.Equal(["rows", "terms"], results.Keys);
        Near([0, 0, 0, 2, 0, 4, 0, 0, 0, 0], ((SparseTensor)results["terms"]).ToDense());
        Assert.Equal([[2, 3], [], [4]], ((RaggedTensor)results["rows"]).ToRows().Select(row => row.ToArray<float>()));
    }

    private static void Refused(Func<object> action, params string[] parts)
    {
        var message = Assert.ThrowsAny<CapstanException>(action).Message;
        Assert.All(parts, part => Assert.Contains(part, message, StringComparison.Ordinal));
    }
}
