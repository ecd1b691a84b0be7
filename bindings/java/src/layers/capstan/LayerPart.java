package capstan;

/** What a layer is made of: a {@link Layer} or a {@link Variable}, and nothing else. */
public interface LayerPart {}
