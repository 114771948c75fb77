"""The worker: it registers its machine, and supervises one trainer process per attempt."""
