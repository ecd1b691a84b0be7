/** Tensors, gradients, traced functions and saved models, on Capstan's native library. */
module capstan {
  exports capstan;
}
