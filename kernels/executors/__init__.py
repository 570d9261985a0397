"""An executor runs plans. It prepares a plan once, so that each run has little left to do."""
