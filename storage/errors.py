"""Errors of bad input. Each message names the cause and the remedy."""


class StoreError(ValueError):
    """A store cannot be opened, written, extended or exported as asked."""


class DataError(ValueError):
    """Observed data cannot be read without guessing."""
