"""Tables as people save them, for training and for scoring. No torch."""

from caveat.tables.reading import Reading, reading_options
from caveat.tables.requests import Chunk, request_chunks
from caveat.tables.sheets import TABLE_SUFFIXES
from caveat.tables.table import Table

__all__ = ["TABLE_SUFFIXES", "Chunk", "Reading", "Table", "reading_options", "request_chunks"]
