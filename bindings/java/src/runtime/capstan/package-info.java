/**
 * Tensors and their gradients, traced functions, layers, optimizers and saved models.
 *
 * <pre>{@code
 * try (var w = new Variable(Tensor.of(1f, 2f));
 *     var scope = new TensorScope();
 *     var tape = new GradientTape()) {
 *   var loss = w.mul(3f).sub(1f).square().sum();
 *   System.out.println(tape.gradient(loss, w)); // float32[2] [12, 30]
 * }
 * }</pre>
 *
 * <p>Whatever holds native memory is {@link java.lang.AutoCloseable}, may be closed on any thread
 * and in any order, and throws {@link java.lang.IllegalStateException} if used afterwards. The
 * collector frees what is never closed. Scopes, tapes, traces and the default summary writer apply
 * to the thread that opened them, be it a platform or a virtual one. The library reports errors as
 * subclasses of {@link capstan.CapstanException}.
 */
package capstan;
