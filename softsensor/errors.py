"""The errors that users see. Each message says what is wrong, where, and what to do."""


class SoftsensorError(Exception):
    """Base of every error that is the user's to fix; the command line prints it as it is."""


class DataError(SoftsensorError):
    """A plant file or table cannot be used as it stands."""


class BundleError(SoftsensorError):
    """A bundle is damaged, too new, or does not fit its use."""


class ConfigError(SoftsensorError):
    """A setting or option is wrong."""


class PluginError(SoftsensorError):
    """A strategy is missing, or broke its contract."""


class StoreError(SoftsensorError):
    """The state folder cannot be opened or written."""


class Refused(SoftsensorError):
    """The runtime turned a message or a command down."""


class NoAnswer(SoftsensorError):
    """The runtime did not reply in time."""
