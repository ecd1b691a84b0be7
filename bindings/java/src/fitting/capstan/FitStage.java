package capstan;

/** What a fit is doing. */
public enum FitStage {
  /** The model is built, and nothing is trained yet. */
  BEGIN,
  /** An epoch is about to start. */
  EPOCH_BEGIN,
  /** It has taken a step. */
  TRAINING,
  /** It has evaluated a batch. */
  EVALUATING,
  /** It has predicted a batch. */
  PREDICTING,
  /** An epoch and its validation are over. */
  EPOCH_END,
  /** The call is over. */
  END
}
