"""Training, calibration and evaluation behind the `caveat` command. Nothing here is public."""
