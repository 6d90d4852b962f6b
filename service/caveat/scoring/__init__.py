"""Batch scoring: files in, a chunk at a time through a model, and one file or stream out.

Start at `run`. Each kind of input file is a `source`, `loop` passes its parts through one of the `scorers`,
and a writer puts them into the columns of the `layout`.
"""
