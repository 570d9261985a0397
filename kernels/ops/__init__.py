"""The planners. A module here declares `OPERATORS`, by name; nothing else needs to list it."""
