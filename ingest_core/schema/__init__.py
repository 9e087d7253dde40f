"""Types, hints and stored versions; conforming raw columns, and rescuing what does not fit.

`types`, `ddl`, `hints`, `merge`, `notation`, `causes` and `versions` do not import pyarrow:
building a stream, and a run that finds nothing new, never pay for it.
"""
