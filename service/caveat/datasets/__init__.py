"""Readers of labelled data, and its splits. No torch: `calibrate` and `evaluate` use them too."""
