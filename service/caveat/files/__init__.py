"""Tables and images as people save them, for every command that reads one, and files that are written whole."""

from caveat.files.reading import Reading, reading_options
from caveat.files.sheets import TABLE_SUFFIXES
from caveat.files.table import Table

__all__ = ["TABLE_SUFFIXES", "Reading", "Table", "reading_options"]
