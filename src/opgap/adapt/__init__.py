"""`opgap adapt` writes an equivalent standard model that falls into fewer gaps."""

from opgap.adapt.rewriting import Adaptation, adapt, adapt_file

__all__ = ["Adaptation", "adapt", "adapt_file"]
