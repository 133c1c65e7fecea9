"""Figures fit for a paper, and the page that gathers them with the verdicts and tables."""
