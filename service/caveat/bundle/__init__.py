"""A model with its calibration, as a folder of plain files."""

from caveat.bundle.folder import (
    MANIFEST,
    Bundle,
    check_destination,
    find_bundle,
    read_bundle,
    shipped_folder,
    write_bundle,
)

__all__ = [
    "MANIFEST",
    "Bundle",
    "check_destination",
    "find_bundle",
    "read_bundle",
    "shipped_folder",
    "write_bundle",
]
