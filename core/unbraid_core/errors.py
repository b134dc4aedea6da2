"""Errors whose message names the cause and the fix."""


class UnbraidError(Exception):
    """`code` is stable, for programs. The message is for people."""

    code = "error"


class InvalidRecord(UnbraidError):
    code = "invalid_record"


class InvalidSpec(UnbraidError):
    code = "invalid_spec"


class UnsupportedFormat(UnbraidError):
    code = "unsupported_format"


class TooLarge(UnbraidError):
    code = "too_large"


class FitFailed(UnbraidError):
    code = "fit_failed"


class Cancelled(UnbraidError):
    """Raised by a progress callback to stop a run."""

    code = "cancelled"
