"""What runs on the robot. These modules need only NumPy and ONNX Runtime."""
