"""One trainer for every task, and WENN's alternating loop."""
