"""The parts of `speed.py`. Each has `rows(scratch, options)`, which yields its tables' rows."""
