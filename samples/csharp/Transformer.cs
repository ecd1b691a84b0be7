namespace Capstan.Samples;

/// <summary>Maps bytes of text [batch, time] to logits [batch, time, 256] for the byte after each.</summary>
internal sealed class Transformer : Layer
{
    /// <summary>The most bytes that it can look at.</summary>
    public const int Context = 32;

    private const int Symbols = 256;
    private const int Width = 64;
    private const int Heads = 4;

    private readonly Embedding _symbols;
    private readonly Variable _positions;
    private readonly Sequential _stack;

    public Transformer()
    {
        _symbols = AddLayer("symbols", new Embedding(Symbols, Width));
        _positions = AddVariable("positions", new Variable(RandomTensors.InitialValue(Initializer.RandomNormal, [Context, Width])));
        _stack = AddLayer("stack", new Sequential(Attention(), FeedForward(), Attention(), FeedForward(), new LayerNormalization(), new Dense(Symbols)));
    }

    protected override Tensor Forward(Tensor input, bool training) =>
        _stack.Call(_symbols.Call(input) + _positions[..(int)input.Shape[1]], training);

    private static Residual Attention() => new(new MultiHeadAttention(Heads, Width / Heads, causal: true));

    private static Residual FeedForward() => new(new Sequential(new Dense(4 * Width, Activation.Relu), new Dense(Width)));

    private sealed class Residual : Layer
    {
        private readonly LayerNormalization _norm;
        private readonly Layer _inner;

        public Residual(Layer inner)
        {
            _norm = AddLayer("norm", new LayerNormalization());
            _inner = AddLayer("inner", inner);
        }

        protected override Tensor Forward(Tensor input, bool training) => input + _inner.Call(_norm.Call(input), training);
    }
}
