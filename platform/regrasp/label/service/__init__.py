"""Labels from the journals of models in service."""
