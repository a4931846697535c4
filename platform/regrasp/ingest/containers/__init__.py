"""Files and folders that hold many recordings: LeRobot, HDF5 and RLDS."""
