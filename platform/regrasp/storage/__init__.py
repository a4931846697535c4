"""The home, the lake's tables and files, releases as they are stored, and the receipts of work."""
