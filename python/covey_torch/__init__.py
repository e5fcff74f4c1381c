"""The worker of `engine: torch`, which trains a job's module in PyTorch itself. See src/eager."""
