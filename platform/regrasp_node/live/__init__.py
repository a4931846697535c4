"""The live picture and the alerts for zones. Their work is done in processes beside the node's."""
