"""User-facing exceptions. Commands and nodes print them as one line, without a traceback."""


class TrajPredictorError(Exception):
    """Base class of errors whose message states the cause."""


class InputError(TrajPredictorError, ValueError):
    """An argument, setting, file or message is invalid."""


class ModelError(TrajPredictorError, ValueError):
    """A model is missing, corrupt or incompatible with the requested use."""


class SetupError(TrajPredictorError):
    """A required package or device is unavailable."""


def format_error(error: Exception) -> str:
    """Return the message of one of this package's errors, or the `repr` of any other."""
    return str(error) if isinstance(error, TrajPredictorError) else repr(error)
