"""The commands that `caveat` loads lazily. Each imports torch only once it runs."""
