"""What every other package builds on: errors, protocols, field types, schedules, state and random streams."""
