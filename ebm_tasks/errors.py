"""Errors whose message is meant for the user; the command line prints them without a traceback."""


class TomographyError(Exception):
    """A failure with a known cause."""


class InputError(TomographyError, ValueError):
    """A spec, file or request that cannot be used as given."""


class StoreError(TomographyError):
    """Stored data that is missing, damaged, in use or cannot be written."""
