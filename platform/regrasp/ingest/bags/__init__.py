"""ROS bags and MCAP files: files yield messages, which decode into columns and frames."""
