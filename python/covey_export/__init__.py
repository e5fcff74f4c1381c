"""The parts of export_model.py."""
