"""The labels that come with the logs: in a file, in folder names, or in the logs' own columns."""
