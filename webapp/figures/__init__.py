"""Figures for papers, drawn by Matplotlib."""
