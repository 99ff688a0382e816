"""The techniques, one file a method, and the networks that they run on."""
