"""The error that an operator can put right."""


class SetupError(Exception):
    """A setting, a port, a tool or a server is not as it must be. The message is one sentence."""
