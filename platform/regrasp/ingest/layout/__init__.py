"""What a container says of a log beside its numbers, kept so that an export can give it back."""
