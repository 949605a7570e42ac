"""Car-following models from vehicle trajectories: an srframe plugin."""
