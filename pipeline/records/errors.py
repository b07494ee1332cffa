"""The error for bad input, which is refused. Any other error is a fault of ours."""


class InvalidRecord(ValueError):
    """A record that cannot be applied. `field` is the path to the part at fault, if one is."""

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field
