"""What bad input raises. Any other exception is a fault in some code, and keeps its traceback."""


class QSEError(Exception):
    """The base of every refusal. Its message names the cause, and `qse` prints it as one line."""


class InputError(QSEError, ValueError):
    """A value, or a file's content, that cannot be used."""


class InputTypeError(QSEError, TypeError):
    """An unknown keyword, or an argument of the wrong kind."""


class OutputExistsError(QSEError, FileExistsError):
    """Writing there would replace other work."""
