"""What the evidential heads minimise."""
