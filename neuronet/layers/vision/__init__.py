"""The vision family: layers that came from work on graphs, images and video."""
