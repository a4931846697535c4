"""regrasp plug-ins for a press that fits bearings. Each module stands alone."""
