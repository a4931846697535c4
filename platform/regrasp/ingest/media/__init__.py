"""Video and sound files as logs of their own."""
