"""Every setting, and where its value comes from."""

from pipeline.settings.fields import Settings

__all__ = ["Settings"]
