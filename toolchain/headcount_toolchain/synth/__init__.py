"""Generated fixed-camera scenes with exact labels."""
