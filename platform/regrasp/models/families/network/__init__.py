"""The family `network`: small perceptrons and forests beside forecasts, in one module."""
