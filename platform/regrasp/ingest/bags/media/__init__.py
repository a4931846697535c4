"""The content of image, point cloud and audio messages."""
