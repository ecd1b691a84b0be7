open Capstan

let gradient () =
    use w = new Variable(Tensor.From [| 1f; 2f |])
    use scope = new TensorScope()
    use tape = new GradientTape()
    use loss = new TracedFunction(fun x -> [| (6 * x[0] / 2.0 - 1f).Square().Sum() + x[0].Sum() * Tensor.Scalar 0f |])
    string (tape.Gradient(loss.Call(w.Reshape(1L, 2L))[0], w))

printfn "%s" (gradient ())
