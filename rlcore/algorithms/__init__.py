"""The built-in algorithms, one file each, with their presets and the registry."""
