"""How each task's answers are measured against their truths."""
