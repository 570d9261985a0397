"""`opgap adapt` writes an equivalent standard model that falls into fewer gaps."""

from opgap.adapt.rewriting import Adaptation, Rewrite, adapt, adapt_file

__all__ = ["Adaptation", "Rewrite", "adapt", "adapt_file"]
