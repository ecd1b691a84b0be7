package capstan;

/** What a layer is made of: other layers, and variables. */
public sealed interface LayerPart permits Layer, Variable {}
