"""This package has the record's class, its parts, and the oracle that gives a sample its right answer."""
