"""`headcount studio`: commissioning one camera in a browser."""
