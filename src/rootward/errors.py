"""The mistakes a user can make. Each message gives the place, what was found, and the remedy."""


class RootwardError(Exception):
    """Base of every error that the command line prints without a traceback."""


class StructureError(RootwardError, ValueError):
    """Nodes and edges that do not form what was asked for: a bad index, a cycle, too many children."""


class FormatError(RootwardError, ValueError):
    """A file that cannot be read as its format."""


class DataError(RootwardError, ValueError):
    """A column, input or setting that is missing or does not fit."""


class MissingColumnError(DataError, KeyError):
    """A column that does not exist."""

    __str__ = Exception.__str__  # KeyError would quote the message


class CellError(RootwardError, ValueError):
    """A cell that cannot be run or compiled."""


class ModelFileError(RootwardError, ValueError):
    """A model file that is damaged, foreign or too new."""


class FallbackWarning(UserWarning):
    """A cell runs on a slower backend because part of it cannot be compiled."""


class ConvergenceWarning(UserWarning):
    """A fixed point was not reached within the allowed steps."""
