"""Local features: finding them in an image, and matching them between two."""
