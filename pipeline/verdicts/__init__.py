"""From stored estimates to performance measures and verdicts, for any family and estimator."""
