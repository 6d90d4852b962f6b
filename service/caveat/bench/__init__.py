"""`caveat bench`: what this machine gives for one model. `load` is its client, and `stages` times the parts."""
