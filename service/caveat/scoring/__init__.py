"""Batch scoring: files in, a chunk at a time through a model, and one file or stream out.

Start at `run`. The model's input kind reads each file as a source, `loop` passes its parts through one of the
`scorers`, and one of the `writers` puts them into the columns of the `layout`.
"""
