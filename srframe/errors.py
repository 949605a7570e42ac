"""The errors that srframe raises on purpose."""


class SrframeError(Exception):
    """A failure whose message is meant for the user."""


class InputError(SrframeError, ValueError):
    """Bad data, formulas or settings. The message names the cause and the fix."""
