"""Each kind of change is one module here. It picks the gaps that it can close, and subclasses `base.Change`."""
