using System.Reflection;

namespace Capstan.Tests;

/// <summary>What the pages in tests/api/released cannot show, since an example there declares no class.</summary>
public sealed class ReleasedApiTests : TestBase
{
    [Fact]
    public void ALayerIsWrittenAsTheReleasedSamplesWriteOne()
    {
        using var layer = new Shifted();
        Assert.Equal(Shape.Create(1, 2), layer.Call(Tensor.Ones([1, 3])).Shape);
        Assert.Equal(["inner/bias", "inner/kernel", "shift"], layer.NamedVariables.Select(named => named.Path).Order());
    }

    [Fact]
    public void TheStubsAreInternal() =>
        Assert.Equal(["Capstan"], typeof(Tensor).Assembly.GetExportedTypes().Select(type => type.Namespace).Distinct());

    // F# and C# 12, the language of .NET 8, expand only arrays.
    [Fact]
    public void EachParamsCollectionHasAnOverloadThatTakesAnArray()
    {
        var members = typeof(Tensor).Assembly.GetExportedTypes()
            .SelectMany(type => type.GetMethods().Concat<MethodBase>(type.GetConstructors()));
        IEnumerable<string> Having(string attribute) => members
            .Where(member => member.GetParameters() is [.., var last]
                && last.CustomAttributes.Any(each => each.AttributeType.Name == attribute))
            .Select(member => $"{member.DeclaringType}.{member.Name}");
        Assert.NotEmpty(Having("ParamCollectionAttribute"));
        Assert.Empty(Having("ParamCollectionAttribute").Except(Having("ParamArrayAttribute")));
    }

    [Fact]
    public void TheListOfTrainableVariablesCannotBeChanged()
    {
        using var layer = new Dense(2);
        layer.Call(Tensor.Ones([1, 3]));
        var variables = (IList<Variable>)layer.TrainableVariables;
        Assert.Throws<NotSupportedException>(() => variables[0] = variables[1]);
    }

    private sealed class Shifted : Layer
    {
        private readonly Dense _inner;
        private readonly Variable _shift;

        public Shifted()
        {
            _inner = AddLayer("inner", new Dense(2));
            _shift = AddVariable("shift", new Variable(1f));
        }

        public override Tensor Call(Operand input, bool training = false) => _inner.Call(input, training) + _shift;
    }
}
