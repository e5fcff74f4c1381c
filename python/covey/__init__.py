"""The client for trainers that Covey starts."""
