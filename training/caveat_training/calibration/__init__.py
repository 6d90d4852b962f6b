"""From an exported graph and held-out data to the two promises. No torch."""
