"""The one error that users are meant to read."""


class InputError(ValueError):
    """A picture, file or setting that cannot be used. The message names the cause and the remedy."""
