"""Folders of images, and the public data sets that are laid out as such."""
