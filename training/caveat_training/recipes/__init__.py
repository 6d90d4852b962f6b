"""For each kind of data, the steps from a file to a bundle."""
