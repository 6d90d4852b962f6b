"""The shipped bundles, one in each sub-folder."""
