"""The record type, the parts that a record is made of, and the oracle that gives a sample its right answer."""
