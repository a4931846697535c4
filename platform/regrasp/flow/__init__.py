"""The list of steps, and what spans the stages: profiles, training, gates, approval and status."""
