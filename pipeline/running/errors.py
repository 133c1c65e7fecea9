"""How a run can end other than by finishing."""


class ClusterError(ValueError):
    """The workers cannot be reached or cannot be used. The message names the remedy."""


class IncompleteRunError(RuntimeError):
    """A run stopped early. All that it finished is in the store, and running again resumes it."""
