"""`caveat demo`: a labelled stream sent through a real service."""
