"""Poses, trajectories, places, TF, cameras and geodesy."""
