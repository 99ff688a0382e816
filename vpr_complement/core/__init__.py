"""Records, poses, joining by stamp and errors. Imports nothing else of the package."""
