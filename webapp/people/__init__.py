"""Bringing users into the lab and its projects: invitations, single sign-on and changes of role."""
