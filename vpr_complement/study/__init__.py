"""The complementarity study of finished runs, and the recommendation that follows from it."""
