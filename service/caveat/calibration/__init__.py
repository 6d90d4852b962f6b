"""From an exported graph and held-out data to the promises. No torch."""
