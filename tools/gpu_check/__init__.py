"""What tools/check-gpu runs. It needs only the standard library."""
