"""Records, settings, errors, files, parallel work, and joining messages by stamp."""
