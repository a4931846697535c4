"""Pick and place with a gantry and a parallel gripper."""
