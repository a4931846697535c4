"""ROS bags and MCAP files: containers yield messages, which decode into columns and frames."""
