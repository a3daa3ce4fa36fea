"""Learning from text columns. See `docs/text.md`."""

from deltarule.tabular.text.fit import TextFit, fit_text_columns, load_text_kernels
from deltarule.tabular.text.streaming import DiskRows

__all__ = ["DiskRows", "TextFit", "fit_text_columns", "load_text_kernels"]
