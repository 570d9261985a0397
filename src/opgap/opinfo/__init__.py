"""Each operator has one record, which conformance, the benchmark and the C++ tests all read.

Each module here is a family of operators, and lists their records in `OPINFOS`. `core/record.py` describes a record.
"""
