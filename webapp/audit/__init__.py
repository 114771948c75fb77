"""The audit log: who changed what, and what was refused."""
