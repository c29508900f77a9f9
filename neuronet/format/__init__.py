"""Files on disk: models, trajectories, bars and library constants. Nothing here needs a device."""
