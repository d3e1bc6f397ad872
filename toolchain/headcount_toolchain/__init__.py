"""Data, networks, training, adaptation and export: everything that needs torch."""
