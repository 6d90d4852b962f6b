"""Batch scoring: files in, a chunk at a time through a model, and one file or stream out.

sources   any input file as chunks of inputs, with the columns to keep
scorers   a model in this process or behind a URL
layout    the output's columns
maps      a depth result's arrays and picture
writers   JSON Lines, CSV, Parquet and Excel
run       the loop that joins them
"""
