"""What the stand-in provider checks and says, one module per protocol."""
