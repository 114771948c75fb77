"""`rldeck act`: a remote actor, which runs a published policy on this machine and uploads its episodes."""
