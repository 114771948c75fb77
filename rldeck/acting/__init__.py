"""`rldeck act`: plays a published policy on this machine, and sends its episodes to the server."""
