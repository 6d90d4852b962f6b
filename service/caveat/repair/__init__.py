"""From a record's truths back to a bundle: repair, rollback and comparison. No torch."""
