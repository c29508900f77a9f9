"""Decoders that came from the segmentation of point clouds by masks: SPFormer, MAFT, GRES and RefMask."""
