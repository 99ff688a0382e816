"""Building a map: selecting keyframes, fitting techniques and describing places."""
