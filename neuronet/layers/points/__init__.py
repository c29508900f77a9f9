"""The family of point clouds: each unit of the input is a point, and their order does not matter."""
