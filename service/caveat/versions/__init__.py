"""The versions of a bundle that is in service."""
