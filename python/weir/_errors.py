class Error(Exception):
    """What Weir raises. The message names the cause and, if there is one, the way out."""


class ArgumentError(Error, ValueError):
    """An option or a request is wrong in itself."""


class ContextOverflowError(ArgumentError):
    """The prompt leaves no room for a reply."""


class ModelError(Error):
    """A model file is missing, damaged, inconsistent or unsupported."""


class DownloadError(Error, OSError):
    """The hub cannot be reached, or will not serve that model."""


class ResourceError(Error):
    """Memory, disk or the processor cannot do what was asked."""


for _class in (
    Error,
    ArgumentError,
    ContextOverflowError,
    ModelError,
    DownloadError,
    ResourceError,
):
    _class.__module__ = "weir"  # As a traceback should show it.
