"""Networks, encoders, action distributions and policies."""
