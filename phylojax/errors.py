"""The errors and warnings that phylojax raises on purpose."""


class InputError(ValueError):
    """A file, argument or model cannot be used. The message names the cause and the remedy."""


class InputWarning(UserWarning):
    """The input was usable, but was read in a way that the user should know about."""
