"""The file formats, each of which yields blocks of messages that are still serialised."""
