"""Labels in space, from what a robot logs anyway: URDF, joints, tf, calibration and depth."""
