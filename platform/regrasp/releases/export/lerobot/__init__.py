"""A release as LeRobot 3.0 datasets."""
