using System.Runtime.CompilerServices;

namespace Capstan.Tests;

public sealed class ForgottenTests : TestBase
{
    [Fact]
    public void AForgottenTapeKeepsBoundedMemory()
    {
        using var w = new Variable(Tensor.Ones([1 << 16]));
        using var forgotten = new GradientTape();
        var before = CapstanRuntime.LiveBytes;
        for (var step = 0; step < 400; step++)
        {
            using var scope = new TensorScope();
            using var tape = new GradientTape();
            w.AssignSub(tape.Gradient(w.Tanh().Square().Sum(), w)! * 0.001);
            Assert.InRange(CapstanRuntime.LiveBytes - before, 0, 20 << 20);
        }
    }

    [Fact]
    public void ALongTapeLosesNothingThatIsInUse()
    {
        using var w = new Variable(2f);
        using var tape = new GradientTape();
        var sum = Tensor.Scalar(0f);
        for (var step = 0; step < 3000; step++)
        {
            using var scope = new TensorScope();
            using var previous = sum;
            _ = (previous * w).Tanh();
            sum = (previous + w.Square()).MoveToOuterScope();
        }

        Near(12000, tape.Gradient(sum, w));
    }

    [Fact]
    public void TapesThatPileUpAreAnError()
    {
        using var w = new Variable(2f);
        var tapes = new List<GradientTape>();
        var error = Assert.Throws<ResourceExhaustedException>(() =>
        {
            for (var step = 0; step < 200; step++)
            {
                tapes.Add(new GradientTape(persistent: true));
                w.Square();
            }
        });
        tapes.ForEach(tape => tape.Dispose());
        Assert.Matches("still recording.*GradientTape", error.Message);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void TheOwnerOfItsOwnCustomGradientIsCollected(bool hasTape)
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static WeakReference UseAndForget(bool hasTape)
        {
            using var scope = new TensorScope();
            var owner = new Owner { Tape = hasTape ? new GradientTape(persistent: true) : null };
            using var model = new SavedModel();
            model.AddFunction("f", owner.Traced);
            var y = owner.Forward(owner.Weight) + owner.Traced.Call(owner.Weight)[0];
            if (hasTape)
            {
                Near(10, owner.Tape!.Gradient(y, owner.Weight));
            }

            return new WeakReference(owner);
        }

        var owner = UseAndForget(hasTape);
        Collect();
        Assert.False(owner.IsAlive);
    }

    [Fact]
    public void ABackwardFunctionLastsAsLongAsWhatRecordedIt()
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static T Forgetting<T>(Func<Owner, T> use) => use(new Owner());

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Check()
        {
            var x = Tensor.Scalar(1f);
            using var outer = new TracedFunction(inputs => Forgetting(owner => owner.Traced.Call(inputs)));
            outer.Call(x);
            using var model = new SavedModel();
            Forgetting(owner =>
            {
                model.AddFunction("f", owner.Traced);
                return 0;
            });
            using var tape = new GradientTape();
            tape.Watch(x);
            var y = Forgetting(owner => owner.Forward(x)) + Forgetting(owner => owner.Traced.Call(x)[0]);
            y += model.Functions["f"].Call(x)[0];
            model.Dispose();
            Collect();
            Near(20, tape.Gradient(y + outer.Call(x)[0], x));
        }

        Check();
        Collect();
    }

    /// <summary>Its backward function refers to it, and it holds what records that function.</summary>
    [System.Diagnostics.CodeAnalysis.SuppressMessage("Design", "CA1001", Justification = "It is to be forgotten.")]
    private sealed class Owner
    {
        private readonly float _slope = 5;

        public Owner() => Traced = new(x => [Forward(x[0])], signature: [new TensorSpec(DataType.Float32, [])]);

        public Variable Weight { get; } = new(2f);

        public TracedFunction Traced { get; }

        public GradientTape? Tape { get; init; }

        public Tensor Forward(Operand x) => CustomGradient.Apply(x, (_, value) => value, (_, dy) => dy * _slope);
    }
}
