"""The home page's list of experiments and its panels, and the views of it that users save."""
