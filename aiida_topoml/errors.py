"""The exceptions of this package."""


class TopomlError(Exception):
    """Base class of the exceptions of this package."""


class InputError(TopomlError, ValueError):
    """Invalid input. The message is one line with the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)
